#include "encode/side_layers.hpp"

#include "encode/arithmetic.hpp"

namespace bpk {
namespace {

// Beside the bytes of so many cells, a few more blocks cost nothing.
constexpr int64_t kManyCells = 1 << 23;
constexpr Index kShortBlock{1, 1, 32, 192};  // any smaller, and it would get a single state

// With length one along the batch and z axes, where they repeat.
Cells<const uint8_t> without_repeats(Cells<const uint8_t> classes) {
  for (int axis : {kBatch, kZ}) {
    const int64_t length = classes.shape[axis];
    if (same_slices(Strided::of(classes, 1), size_t(axis), 0, 1, length - 1))
      classes.shape[axis] = 1;
  }
  return classes;
}

BandInput band_of(Cells<const uint8_t> classes, const Index& block, Workers& workers) {
  Device* const device = place_for(classes.device, classes.size());
  const Array<uint8_t> dense = classes.device ? copy_on(device, classes) : Array<uint8_t>();
  if (dense) classes = dense;
  const auto words = empty_on<int32_t>(device, classes.shape);
  if (device) {
    const Grid identity{{'u', 1}, false, 0, 1, 0, UINT8_MAX};
    const Extremes ends =
        *device->quantise(identity, {0.5, 1, {}}, classes, {}, {words, {}, {}})[0];
    return {{{classes.shape, block, true}, int32_t(ends.lowest), int32_t(ends.highest)}, words, {}};
  }
  const auto ends = workers.map(workers.pieces(whole(classes.shape)), [&](const Box& piece) {
    Cells<const uint8_t> source = classes.window(piece);
    Cells<int32_t> target = words.window(piece);
    join_rows(source, target);
    uint8_t low = UINT8_MAX, high = 0;
    each_row(source.shape, [&](int64_t b, int64_t z, int64_t y) {
      const uint8_t* __restrict from = source.row(b, z, y);
      int32_t* __restrict to = target.row(b, z, y);
      uint8_t least = low, most = high;
      for (int64_t x = 0, width = source.shape[kX]; x < width; ++x)
        to[x] = from[x], least = std::min(least, from[x]), most = std::max(most, from[x]);
      low = least, high = most;
    });
    return std::pair(low, high);
  });
  auto [low, high] = ends[0];
  for (const auto& it : ends) low = std::min(low, it.first), high = std::max(high, it.second);
  return {{{classes.shape, block, true}, low, high}, words, {}};
}

BoundViolations::Patch unpacked(uint64_t correction) {
  return {int64_t(correction >> 8), int8_t(correction)};
}

BoundViolations::Patch unpacked(BoundViolations::Patch patch) { return patch; }

// Of the gaps, the low words and the high words.
CodedSparse code_lists(const Tiling& tiles, Numbers bounds,
                       const std::vector<Array<int32_t>>& lists, Effort effort, Workers& workers) {
  const std::vector<Geometry> geometries = Sparse::geometries(bounds.back());
  std::vector<BandInput> inputs;
  for (size_t list = 0; list < 3; ++list)
    inputs.push_back(BandInput::of(geometries[list], lists[list]));
  effort.taps = 0;
  CodedLayer coded = code_layer(inputs, effort, workers);
  return {Sparse{tiles, std::move(bounds), std::move(coded.layer)}, std::move(coded)};
}

CodedSparse code_resident(const DenseCorrections& corrections, const Tiling& tiles,
                          const Effort& effort, Workers& workers) {
  Numbers bounds{0};
  for (const int64_t count : corrections.counts) bounds.push_back(bounds.back() + count);
  if (!bounds.back()) return {};
  const Index shape{1, 1, 1, bounds.back()};
  Device *const device = corrections.amounts.device, *const place = place_for(device, shape[kX]);
  const auto gaps = empty_on<int32_t>(device, shape), sizes = empty_on<int32_t>(device, shape);
  device->list_corrections(corrections, bounds, gaps, sizes);
  return code_lists(
      tiles, std::move(bounds),
      {moved_to(place, gaps), moved_to(place, sizes), zeros_on<int32_t>(place, shape)}, effort,
      workers);
}

template <class Entry>
CodedSparse code_sparse(const std::vector<Entry>& entries, const Index& shape,
                        const Index& tile_shape, const Effort& effort, Workers& workers) {
  if (entries.empty()) return {};
  const Tiling tiles(shape, tile_shape);
  const auto lists = empty_bands(std::vector<Index>(3, {1, 1, 1, int64_t(entries.size())}));
  Numbers bounds{0};
  size_t at = 0;
  for (int64_t tile = 0, cells = tiles.tile_cells(); tile < tiles.size(); ++tile) {
    for (int64_t before = tile * cells - 1; at < entries.size(); ++at) {
      const auto [place, amount] = unpacked(entries[at]);
      if (place >= (tile + 1) * cells) break;
      const uint64_t size = amount < 0 ? ~uint64_t(amount) : uint64_t(amount) - 1;
      lists[0].data[at] = int32_t(amount < 0 ? before - place : place - before);
      lists[1].data[at] = int32_t(size), lists[2].data[at] = int32_t(size >> 32);
      before = place;
    }
    bounds.push_back(int64_t(at));
  }
  return code_lists(tiles, std::move(bounds), lists, effort, workers);
}

}  // namespace

CodedLayer code_classes(const PartCells& cells, const Effort& effort, Workers& workers) {
  const Cells<const uint8_t> classes = without_repeats(cells.classes);
  Index block =
      choose_block(classes.shape, cells.block_limit, false, usual_block_size(cells.classes.shape));
  // A GPU cannot start on the values until these few blocks are done, so they should be short.
  if (block[kZ] == 1 && cells.classes.size() >= std::max(kManyCells, 16 * classes.size()))
    block = choose_block(classes.shape, smaller(block, kShortBlock));
  return code_layer({band_of(classes, block, workers)}, effort, workers);
}

double estimate_classes(Cells<const uint8_t> classes, const Effort& effort, double scale,
                        Workers& workers) {
  classes = without_repeats(classes);
  return estimate_layer({band_of(classes, choose_block(classes.shape), workers)}, effort, scale,
                        workers);
}

CodedSparse code_corrections(const BoundViolations& found, const Index& shape, const Effort& effort,
                             Workers& workers) {
  if (found.resident.amounts)
    return code_resident(found.resident, {shape, found.tile}, effort, workers);
  return code_sparse(found.corrections, shape, found.tile, effort, workers);
}

CodedSparse code_patches(const BoundViolations& found, const Index& shape, const Effort& effort,
                         Workers& workers) {
  return code_sparse(found.patches, shape, found.tile, effort, workers);
}

double estimate_fixes(const BoundViolations& found, int64_t cells) {
  double bits = 0;
  for (const auto& patch : found.patches) bits += binary_exponent(double(patch.amount));
  if (const double count = double(found.patches.size()))
    bits += count * (rough_log2(double(cells) / count) + 2.5);
  // Gaps adapt to their neighbours, so they cost about their own length and a sign.
  int64_t lengths = 0, before = -1, count = 0;
  const auto add = [&](int64_t place) {
    lengths += bit_length(place - before), before = place, ++count;
  };
  for (uint64_t correction : found.corrections) add(unpacked(correction).place);
  const Array<int8_t> amounts = moved_to(nullptr, found.resident.amounts);
  std::vector<uint8_t> marks(size_t(amounts.size() + 7));
  std::transform(amounts.data, amounts.data + amounts.size(), marks.begin(),
                 [](int8_t it) { return it != 0; });
  each_marked(marks.data(), amounts.size(), add);
  return bits + (double(lengths) + 2.9 * double(count));
}

}  // namespace bpk
