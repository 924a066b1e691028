#include "encode/stored_overview.hpp"

#include <cmath>

#include "decode/low_bands.hpp"
#include "decode/marked_cells.hpp"
#include "encode/part_encoder.hpp"

namespace bpk {
namespace {

using EncodedParts = std::vector<EncodedPart>;

// Of a tile's bytes. The rest of the share pays for the tiles that have an empty overview.
constexpr int64_t kOverviewRoomShare = kOverviewShare + 1;
// Low bands serve if they have at most one part in so many of the bytes, and of the cells.
constexpr int64_t kFreeByteShare = 7, kFreeCellShare = 32;
// Its blocks are shallow along the other axes, so that a plane is cheap, unless all of it is.
constexpr int64_t kOverviewDepth = 8, kSmallRoom = 2048;
// The error of the means, as shares of their range or, under a pointwise bound, of each.
constexpr double kFinestMeanShare = 0x1p-16, kVisibleMeanShare = 0x1p-7,
                 kCoarsestMeanShare = 0x1p-5, kCoarsestPointwise = 0x1p-3;

bool low_bands_serve(const Header& header, const EncodedPart& part) {
  if (!part.coded || part.coded->special) return false;
  const Region tile = header.tile_region(0);
  const auto bands = LowBands::of(header, *part.coded, tile, tile, header.overview_shifts());
  if (!bands) return false;
  BlockSelection selection(*part.coded);
  bands->select(selection);
  const Numbers sizes = part.coded->block_sizes();
  const PayloadIndex index{group_bounds(sizes),
                           std::vector<uint32_t>(group_bounds(sizes).size() - 1)};
  const int64_t bytes = int64_t(part.frame.size()) + Extract(index, selection.groups(index)).size;
  return bytes * kFreeByteShare <= part.size() &&
         bands->cells() * kFreeCellShare <= cell_count(tile.shape);
}

// Those that a reader of the part would find.
Patterns fills_in(Header header, int64_t number, const EncodedPart& part) {
  const CodedPart* coded = part.coded ? &*part.coded : nullptr;
  if (!coded || !fills_need_offsets(*coded)) return fill_values(header, coded, {});
  header.version = kFormatVersion;
  OpenPart open(part.frame, 0, header, number, Allowance({INT64_MAX}, int64_t(part.frame.size())));
  open.coded->values.use.reset();  // the offsets need no model
  const Array<const uint8_t> copy =
      part.resident ? on_host<const uint8_t>(part.resident) : part.resident;
  const Extract extract;
  const LoadedPayload payload{extract, copy ? ByteSpan(copy.data, copy.size()) : part.payload,
                              true};
  return fill_values(header, coded, LoadedPart(open, payload, Models(Bytes())).point_offsets());
}

MarkedCells marked_input(const Header& header, int64_t number, const Input& input,
                         const EncodedPart* parts, Workers& workers) {
  Patterns fills;
  for (int overlay = 0; overlay <= header.overlays; ++overlay) {
    if (!parts[overlay].coded && parts[overlay].payload.empty()) continue;
    // Zero also stands in for the cells that another part holds.
    for (const uint64_t it : fills_in(header, number + overlay, parts[overlay]))
      if (it || !header.overlays) fills.push_back(it);
  }
  const CellType type = header.type();
  const int64_t count = cell_count(input.values.shape);
  const MarkedCells cells{Array<void>::empty({1, 1, 1, count}, type.size),
                          Array<uint8_t>::zeros({1, 1, 1, count})};
  input.values.copy_to(static_cast<uint8_t*>(cells.values.data), type.size, workers);
  if (input.mask.data) input.mask.copy_to(cells.marks.data, 1, workers);
  mark_missing(type, cells.values.data, fills, cells.marks.data, count, workers);
  return cells;
}

// The cells of an overview's part.
struct BlockMeans {
  Bytes cells;
  double half_range = 0;

  BlockMeans(const Sums& sums, CellType type) : cells(size_t(sums.sums.size() * type.size)) {
    double low = HUGE_VAL, high = -HUGE_VAL;
    for (int64_t n = 0; n < sums.sums.size(); ++n) {
      uint64_t pattern = type.infinity() | uint64_t(1) << (type.fraction_bits() - 1);
      if (sums.weights.data[n]) {
        const double mean = sums.sums.data[n] / sums.weights.data[n];
        pattern = type.nearest_float(mean), low = std::min(low, mean), high = std::max(high, mean);
      }
      type.store(&cells[size_t(n * type.size)], pattern);
    }
    if (low < high) half_range = high / 2 - low / 2;
  }
};

// `error` is the largest among the tile's own cells.
Attempt encode_means(const WriteOptions& options, int64_t number, const BlockMeans& means,
                     double error, int64_t room, Workers& workers, const Progress& progress) {
  const Header& header = options.header;
  const bool pointwise = header.mode == BPK_POINTWISE_ERROR;
  const double finest = std::max(error / 2, 2 * kFinestMeanShare * means.half_range);
  Goal goal{BPK_ABS_ERROR, std::min(finest, kCoarsestMeanShare * means.half_range), false};
  double coarsest = 2 * kCoarsestMeanShare * means.half_range;
  if (pointwise) {
    coarsest = kCoarsestPointwise;
    goal = {header.mode, std::clamp(header.bound / 2, kFinestMeanShare, coarsest), false,
            header.floor / 2};
  }
  WriteOptions own;
  own.header = header.overview_header(number), own.header.mode = goal.measure;
  const Shape& shape = own.header.shape;
  own.block_shape = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (!(header.overview_axes >> axis & 1) && room > kSmallRoom)
      (*own.block_shape)[axis] = kOverviewDepth;
  const Input input{Strided::dense(means.cells.data(), shape, own.header.type().size), {}};
  for (;;) {
    // A small wavelet is slow to decode, so it gets its turn only once the errors would show.
    const bool shows = goal.bound > 2 * kVisibleMeanShare * means.half_range && !pointwise;
    own.effort = shows ? &kDefaultEffort : &kFastEffort;
    EncodedPart part = encode_part(own, 0, input, goal, workers, progress);
    if (part.coded) part.reframe(header, number);
    if (part.coded && part.size() <= room) return part;
    if (!goal.bound || goal.bound >= coarsest) return {};
    // Each doubling saves up to a bit for each cell.
    const int64_t bits = std::clamp<int64_t>(8 * (part.size() - room) / cell_count(shape), 1, 16);
    const double bound = std::min(std::ldexp(goal.bound, int(bits)), coarsest);
    goal.floor *= bound / goal.bound, goal.bound = bound;
  }
}

}  // namespace

uint64_t choose_overview_axes(const Shape& part_shape) {
  uint64_t axes = 0;
  for (size_t axis = part_shape.size(), found = 0; axis-- && found < 2;)
    if (part_shape[axis] >> kOverviewShift) axes |= uint64_t(1) << axis, ++found;
  return axes;
}

EncodedParts encode_overviews(const WriteOptions& options, int64_t number, const Input& tile,
                              const EncodedParts& parts, Workers& workers,
                              const Progress& progress) {
  const Header& header = options.header;
  const int components = header.components(), stack = 1 + header.overlays;
  const int64_t first = header.parts() + header.place_of(number).tile * components;
  EncodedParts empty, overviews;
  for (int it = 0; it < components; ++it) empty.push_back({empty_frame(first + it), {}});
  const auto serves = [&](const EncodedPart& it) { return low_bands_serve(header, it); };
  if (header.tiles() == 1 && stack == 1 && std::all_of(parts.begin(), parts.end(), serves))
    return empty;

  int64_t size = 0;
  double error = 0;
  for (const EncodedPart& it : parts) {
    size += it.size();
    if (it.coded) error = std::max(error, it.coded->errors.largest);
  }
  const int64_t fields = number ? 0 : header.overview_field_bytes();
  const int64_t room = (size / kOverviewRoomShare - fields) / components - 8;
  if (room <= empty[0].size()) return empty;

  std::vector<MarkedCells> cells;
  for (int it = 0; it < components; ++it)
    cells.push_back(marked_input(header, number + it * stack, tile.component(it),
                                 &parts[size_t(it * stack)], workers));
  if (components == 2) cells[0].share_marks(cells[1]);
  const Region region = header.tile_region(number);
  for (int it = 0; it < components; ++it) {
    const KnownCells known =
        cells[size_t(it)].known(region, Shape(region.shape.size()), header.type());
    const BlockMeans means(add_up(known, header.overview_shifts(), header.shape, workers),
                           header.overview_header(first).type());
    Attempt part = encode_means(options, first + it, means, error, room, workers, progress);
    if (!part) return empty;
    overviews.push_back(std::move(*part));
  }
  return overviews;
}

}  // namespace bpk
