#include "encode/sample.hpp"

#include "encode/arithmetic.hpp"
#include "encode/device.hpp"

namespace bpk {
namespace {

constexpr int64_t kMinSample = 1 << 15, kMaxSample = 1 << 19;  // cells
constexpr int64_t kCellsPerSample = 24;
constexpr int64_t kMaxCandidates = 128;
constexpr int64_t kShortestSeries = 23;  // planes
constexpr int64_t kProbes = 64;          // in each candidate

// Some cells of a shape, spread evenly, in any order.
std::vector<Index> spread_cells(int64_t count, const Index& shape) {
  const int64_t total = cell_count(shape);
  std::vector<Index> found(size_t(std::min(count, total)));
  for (size_t n = 0; n < found.size(); ++n) {
    auto place = uint32_t(spread_place(int64_t(n), count, total));
    for (int axis : {kX, kY, kZ, kBatch})
      found[n][axis] = place % uint32_t(shape[axis]), place /= uint32_t(shape[axis]);
  }
  return found;
}

double value_at(const PartCells& cells, const Index& cell) {
  const CellType type = cells.type;
  const void* place = cells.values.Cells<const void>::window({cell, cell}, type.size).data;
  return from_pattern(probe(cells.values.device, place, type.size), type).to_double();
}

bool is_special(const PartCells& cells, const Index& cell) {
  return cells.classes && probe(cells.classes.device,
                                cells.classes.row(cell[kBatch], cell[kZ], cell[kY]) + cell[kX], 1);
}

// The second difference of three cells along x; 0 if any is special.
double bend_at(const PartCells& cells, Index cell) {
  double values[3];
  for (double& value : values) {
    if (is_special(cells, cell)) return 0;
    value = value_at(cells, cell), ++cell[kX];
  }
  return (values[0] - values[1]) + (values[2] - values[1]);
}

Index tile_for(const Index& shape, int64_t cells, bool deep) {
  if (deep) return smaller(shape, {1, 64, shape[kZ] > 32 ? 16 : 32, 32});
  if (shape[kZ] > 1)
    return smaller(shape, {1, cells < 1 << 18 ? 16 : 32, shape[kZ] > 4 ? 32 : 64, 64});
  return smaller(shape, {1, 1, 128, 16384 / std::min<int64_t>(shape[kY], 128)});
}

// A rough count of the bits between neighbours along x.
int64_t activity_of(const PartCells& cells, const Index& corner, const std::vector<Index>& probes,
                    double bound) {
  int64_t bits = 0;
  for (Index here : probes) {
    for (int axis = 0; axis < 4; ++axis) here[axis] += corner[axis];
    Index beside = here;
    beside[kX] -= here[kX] > 0;
    if (is_special(cells, here) || is_special(cells, beside)) continue;
    const double change = std::abs(value_at(cells, here) - value_at(cells, beside)) / bound;
    if (!std::isnan(change)) bits += bit_length(uint64_t(std::min(change, 0x1p40) * 4 + 1)) - 1;
  }
  return 8 * bits + 1;
}

std::vector<Box> pick_tiles(const PartCells& cells, const Index& tile, int64_t count,
                            double bound) {
  const Index& shape = cells.values.shape;
  const std::vector<Index> probes = spread_cells(kProbes, tile);
  std::vector<Box> candidates;
  std::vector<std::pair<int64_t, size_t>> ranked;  // activity, and candidate
  int64_t total = 0;
  std::vector<Index> numbers = spread_cells(kMaxCandidates, Tiling(shape, tile).count);
  std::sort(numbers.begin(), numbers.end());
  for (const Index& number : numbers) {
    Box box;
    for (int axis = 0; axis < 4; ++axis) {
      box.stop[axis] = std::min((number[axis] + 1) * tile[axis], shape[axis]);
      box.start[axis] = box.stop[axis] - tile[axis];
    }
    total +=
        ranked.emplace_back(activity_of(cells, box.start, probes, bound), candidates.size()).first;
    candidates.push_back(box);
  }
  std::sort(ranked.begin(), ranked.end());

  std::vector<Box> picked;
  auto next = ranked.begin();
  for (int64_t pick = 0, reached = next->first; pick < count; ++pick) {
    while (reached < (2 * pick + 1) * total / (2 * count)) reached += (++next)->first;
    picked.push_back(candidates[next->second]);
  }
  return picked;
}

Array<void> stacked(Cells<const void> cells, const std::vector<Box>& tiles, int cell_bytes) {
  Box place = whole(tiles[0].shape());
  Index shape = place.stop;
  shape[kBatch] = int64_t(tiles.size());
  const auto stack = empty_on<void>(place_for(cells.device, cell_count(shape)), shape, cell_bytes);
  if (cells.device) {
    const Strided first = Strided::of(cells.window(place, cell_bytes), cell_bytes);
    Numbers shifts;
    for (const Box& tile : tiles)
      shifts.push_back(static_cast<const uint8_t*>(cells.window(tile, cell_bytes).data) -
                       first.data);
    return cells.device->copy(first, stack.data, stack.device, shifts), stack;
  }
  for (const Box& tile : tiles) {
    copy_cells(cells.window(tile, cell_bytes), stack.window(place, cell_bytes), cell_bytes);
    place.start[kBatch] = place.stop[kBatch]++;
  }
  return stack;
}

}  // namespace

bool resembles(const PartCells& cells, int64_t lag) {
  Index corners = cells.values.shape;
  corners[kZ] -= lag, corners[kX] -= 2;
  if (corners[kZ] <= 0 || corners[kX] <= 0) return false;
  const std::vector<Index> places = spread_cells(512, corners);
  return probing(cells.values.device, [&] {
    int alike = 0, opposed = 0;
    for (Index cell : places) {
      const double first = bend_at(cells, cell);
      cell[kZ] += lag;
      const double later = bend_at(cells, cell);
      alike += (first > 0 && later > 0) || (first < 0 && later < 0);
      opposed += (first > 0 && later < 0) || (first < 0 && later > 0);
    }
    return alike > 3 * opposed + 16;
  });
}

bool persists(const PartCells& cells) {
  const int64_t depth = cells.values.shape[kZ];
  return depth >= kShortestSeries && resembles(cells, std::min<int64_t>(depth / 2, 24));
}

PartCells take_sample(const PartCells& cells, double bound, bool deep) {
  const int64_t size = cells.values.size();
  if (size <= 4 * kMinSample) return cells;
  const int64_t wanted = std::clamp(size / kCellsPerSample, kMinSample, kMaxSample);
  const Index tile = tile_for(cells.values.shape, wanted, deep);
  const int64_t count = std::llrint(double(wanted) / double(cell_count(tile)));
  const std::vector<Box> tiles = probing(cells.values.device, [&] {
    return pick_tiles(cells, tile, std::max<int64_t>(count, 1), bound);
  });
  PartCells sample = cells;
  const Array<void> values = stacked(cells.values, tiles, cells.type.size);
  sample.values = {values, values.owner};
  if (cells.classes) {
    const Array<void> classes = stacked(cells.classes, tiles, 1);
    sample.classes = {classes.as<const uint8_t>(), classes.owner};
  }
  return sample;
}

}  // namespace bpk
