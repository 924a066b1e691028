// Quantises values, and checks what they decode to.
#include <cmath>

#include "cuda_device.hpp"

namespace bpk::gpu {
namespace {

constexpr int64_t kCellsPerPatch = 64;  // for which there is room at a time

// On the device, for as long as this lives.
struct PlacedGrid : jobs::Grid {
  PlacedGrid(Queue& queue, const bpk::Grid& it)
      : Grid{it.linear,
             it.low_bits,
             it.correction,
             it.origin,
             it.step,
             it.last,
             it.lowest,
             it.highest,
             std::ldexp(1.0, it.exponent),
             std::ldexp(1.0, -it.exponent / 2),
             std::ldexp(1.0, -it.exponent - -it.exponent / 2),
             it.linear ? double(int64_t(it.origin) / int64_t(it.step)) : 0,
             nullptr,
             int(it.substitutes.size())} {
    if (!substitute_count) return;
    memory = queue.uploaded(it.substitutes.data(), it.substitutes.size());
    substitutes = static_cast<const jobs::Long*>(memory.get());
  }

  std::shared_ptr<void> memory;
};

void add_pin(jobs::Pins& pins, const Pin& pin, int32_t point = 0) {
  require(pins.count < jobs::kMaxPins, "there are too many pins for the device");
  pins.items[pins.count++] = {pin.lowest, pin.highest, pin.value, point};
}

jobs::Words words_of(const Words<const int32_t>& it) {
  const auto cells = [](const Cells<const int32_t>& word) {
    return const_cast<int32_t*>(word.data);
  };
  return {cells(it.high), cells(it.low), cells(it.signs)};
}

}  // namespace

WordEnds CudaDevice::quantise(const Grid& grid, const Rounding& rounding, Cells<const void> values,
                              Holes holes, Words<int32_t> words) {
  const auto lock = queue_.enter();
  const int64_t groups = groups_for(values.size());
  const PlacedGrid placed(queue_, grid);
  jobs::Quantise job{values_of(values, holes),
                     placed,
                     rounding.up,
                     rounding.nest,
                     {},
                     {words.high.data, words.low.data, words.signs.data},
                     queue_.stage<jobs::WordEnds>(size_t(groups))};
  for (const auto& [pin, point] : rounding.pinned) add_pin(job.pins, pin, point);
  queue_.launch("quantise", "quantise", grid, groups, job);
  queue_.wait();
  WordEnds ends;
  auto next = ends.begin();
  for (int word = 0; word < 3; ++word)
    if (const auto [low, high] = ends_of(job.results, groups, word); low <= high)
      *next++ = Extremes{uint32_t(low), uint32_t(high), 0, 0};
  return ends;
}

std::vector<Findings> CudaDevice::check(const Grid& grid, Words<const int32_t> words,
                                        Cells<const void> values, Holes holes,
                                        const Tolerance& tolerance, const Tiling& tiles,
                                        const std::vector<Box>& pieces,
                                        DenseCorrections& corrections) {
  const auto lock = queue_.enter();
  const PlacedGrid own(queue_, grid), unclamped(queue_, tolerance.unclamped.value_or(Grid{}));
  const auto room = std::max(values.size() / kCellsPerPatch, cell_count(pieces[0].shape()));
  const auto patches = empty_on<jobs::Patch>(this, {1, 1, 1, room});
  // Of the patches, and then of each tile's corrections.
  const auto counts = zeros_on<jobs::Word>(this, {1, 1, 1, 1 + tiles.size()});
  if (grid.correction)
    corrections.amounts = zeros_on<int8_t>(this, {1, 1, tiles.size(), tiles.tile_cells()});
  jobs::Check job{values_of(values, holes),
                  words_of(words),
                  own,
                  unclamped,
                  tolerance.limit,
                  tolerance.unit,
                  tolerance.whole,
                  tolerance.relative,
                  bool(tolerance.unclamped),
                  tolerance.nested,
                  {},
                  int(tolerance.thresholds.size()),
                  {},
                  shape_of(values.shape),
                  shape_of(pieces[0].shape()),
                  shape_of(tiles.tile),
                  0,
                  nullptr,
                  corrections.amounts.data,
                  counts.data + 1,
                  patches.data,
                  counts.data,
                  jobs::Word(room)};
  for (const Pin& pin : tolerance.pins) add_pin(job.pins, pin);
  require(job.threshold_count <= jobs::kMaxThresholds,
          "there are too many thresholds for the device");
  std::copy(tolerance.thresholds.begin(), tolerance.thresholds.end(), job.thresholds);
  const auto launch = [&](size_t first, size_t stop) {
    job.first_piece = jobs::Word(first), job.results = queue_.stage<jobs::Findings>(stop - first);
    queue_.launch("check", "check", grid, int64_t(stop - first), job);
  };

  launch(0, pieces.size());
  const jobs::Word* counted =
      grid.correction ? queue_.download(counts.data + 1, size_t(tiles.size())) : nullptr;
  queue_.wait();
  if (counted) corrections.counts.assign(counted, counted + tiles.size());
  std::vector<Findings> found;
  Numbers before{0};  // patches, for each piece
  for (const jobs::Findings* it = job.results; it != job.results + pieces.size(); ++it) {
    found.push_back({it->max_error,
                     it->max_share,
                     it->squares,
                     it->sum,
                     double(it->moved),
                     it->magnitudes,
                     {},
                     {}});
    before.push_back(before.back() + it->patches);
  }

  // If there are too many, the pieces take turns.
  Numbers& listed = found[0].patches;
  listed.resize(size_t(2 * before.back()));
  job.corrections = nullptr;
  for (size_t first = 0, stop; first < pieces.size(); first = stop) {
    stop = size_t(std::upper_bound(before.begin(), before.end(), before[first] + room) -
                  before.begin() - 1);
    if (stop == first) fail(BPK_UNSUPPORTED, "a cell has more than one patch");
    if (before.back() > room) queue_.zero(counts.data, sizeof(jobs::Word)), launch(first, stop);
    if (const int64_t count = before[stop] - before[first])
      download(listed.data() + 2 * before[first], patches.data,
               count * int64_t(sizeof(jobs::Patch)));
  }
  return found;
}

void CudaDevice::list_corrections(const DenseCorrections& corrections, const Numbers& bounds,
                                  Cells<int32_t> gaps, Cells<int32_t> sizes) {
  const auto lock = queue_.enter();
  const Index& shape = corrections.amounts.shape;
  const auto* starts =
      reinterpret_cast<const long long*>(queue_.staged(bounds.data(), bounds.size()));
  queue_.launch("check", "list_corrections", kWords, shape[kY],
                jobs::ListCorrections{corrections.amounts.data, jobs::Word(shape[kX]), starts,
                                      gaps.data, sizes.data});
}

}  // namespace bpk::gpu
