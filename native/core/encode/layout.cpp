#include "encode/layout.hpp"

#include <utility>

namespace bpk {
namespace {

// 512^3 values then make about one warp for each slot of a large GPU.
constexpr int64_t kBlockCells = 1 << 16;
constexpr int64_t kShortestSplit = 8;    // no shorter axis is transformed
constexpr int64_t kShortestBranch = 12;  // nor is a shallower detail split further
constexpr size_t kLastIncrease = 3;      // coarser levels keep this one's step

// A size, at most `most`, that cuts `length` into the fewest and evenest pieces.
int64_t even_size(int64_t length, int64_t most, int64_t multiple = 1) {
  const int64_t size = ceil_div(length, ceil_div(length, most));
  return std::min(ceil_div(size, multiple) * multiple, most);
}

// The last of the axes that is long enough, or else the last of the longest.
size_t pick_axis(const Shape& shape, const std::vector<size_t>& axes, int64_t enough) {
  size_t picked = axes[0];
  for (size_t axis : axes)
    if (shape[axis] >= std::min(enough, shape[picked])) picked = axis;
  return picked;
}

}  // namespace

AxisMap choose_axis_map(const Shape& shape) {
  std::vector<int> roles(shape.size(), kBatch);
  std::vector<size_t> free;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] > 1) free.push_back(axis);

  const auto assign = [&](int role, int64_t enough) {
    int64_t cells = 1;
    for (size_t axis = pick_axis(shape, free, enough);; axis = free.back()) {
      roles[axis] = role, cells = capped_product(cells, shape[axis]);
      free.erase(std::find(free.begin(), free.end(), axis));
      if (cells >= enough || int(free.size()) <= role - kZ) return;
    }
  };

  if (!free.empty()) assign(kX, free.size() == 2 ? 48 : 16);
  int64_t rows = 1;
  for (size_t axis : free) rows = capped_product(rows, shape[axis]);
  // Fewer than eight rows would leave most lanes idle, so they are coded as separate lines.
  if (free.empty() || (rows < 8 && cell_count(shape) >= 4096)) return {shape, roles};
  assign(kY, 8);
  if (!free.empty()) roles[pick_axis(shape, free, 8)] = kZ;
  int64_t volume = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (roles[axis] != kBatch) volume = capped_product(volume, shape[axis]);
  if (volume < kBlockCells / 4)
    for (size_t axis : free) roles[axis] = kZ;
  return {shape, roles};
}

AxisMap axis_map_for_reads(const Shape& shape, Shape read_shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    read_shape[axis] = std::min(read_shape[axis], shape[axis]);
  std::vector<int> roles = choose_axis_map(read_shape).roles;
  for (int role : {kX, kY, kZ}) {
    std::vector<size_t> free;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      if (roles[axis] == kBatch && shape[axis] > 1) free.push_back(axis);
    if (!free.empty() && !std::count(roles.begin(), roles.end(), role))
      roles[pick_axis(shape, free, role == kX ? 16 : 8)] = role;
  }
  return {shape, roles};
}

std::vector<AxisMap> other_axis_maps(const AxisMap& axes) {
  const Shape& lengths = axes.part_shape;
  std::vector<size_t> outer;
  for (size_t axis = 0; axis < lengths.size(); ++axis)
    if (axes.roles[axis] < kY && lengths[axis] > 1) outer.push_back(axis);

  std::vector<AxisMap> others;
  for (int tried = 0; tried < 3 && !outer.empty(); ++tried) {
    const auto longest = std::max_element(
        outer.begin(), outer.end(), [&](size_t a, size_t b) { return lengths[a] < lengths[b]; });
    AxisMap other = axes;
    std::replace(other.roles.begin(), other.roles.end(), int(kZ), int(kBatch));
    other.roles[*longest] = kZ;
    outer.erase(longest);
    if (other.roles != axes.roles) others.push_back(std::move(other));
  }
  const Index shape = axes.shape();
  for (int first : {kZ, kY}) {
    if (std::min(shape[first], shape[first + 1]) < 32) continue;
    for (int& role : others.emplace_back(axes).roles) role += (role == first) - (role == first + 1);
  }
  return others;
}

Shape choose_part_shape(const Shape& shape, int cell_bytes, int64_t part_size) {
  if (!part_size) {
    // Working memory goes by the cell, and should stay in proportion to the array's bytes.
    const int64_t size = std::min(cell_bytes, 4);
    part_size = std::clamp(capped_product(cell_count(shape), size) / 6, size << 20, kPartCells);
  }
  Shape part = shape;
  for (int64_t& length : part) length = std::max<int64_t>(length, 1);
  if (cell_count(shape) <= part_size) return part;

  const std::vector<int> roles = choose_axis_map(shape).roles;
  constexpr Index kUnits{1, 64, 256, 256};
  for (int role : {kBatch, kZ, kY, kX})
    for (size_t axis = 0; axis < part.size(); ++axis) {
      if (roles[axis] != role || cell_count(part) <= part_size) continue;
      const int64_t length = std::exchange(part[axis], 1), unit = kUnits[role];
      const int64_t fitting = std::max<int64_t>(part_size / cell_count(part) / unit, 1) * unit;
      part[axis] = std::min(length, even_size(length, fitting, unit));
    }
  while (cell_count(part) > part_size) {
    int64_t& longest = *std::max_element(part.begin(), part.end());
    longest = ceil_div(longest, 2);
  }
  return part;
}

BlockSize usual_block_size(const Index& shape) {
  return cell_count(shape) < kPartCells / 2 ? BlockSize::kMedium : BlockSize::kSmall;
}

Index choose_block(const Index& shape, const BlockLimit& limit, bool flat, BlockSize size) {
  const int64_t cells = int(size) * kBlockCells;
  Index most = limit ? smaller(shape, *limit) : shape;
  if (flat) most[kZ] = 1;
  most = smaller(most, largest_block(layout_of(most)));
  if (most[kZ] * most[kY] == 1) return {1, 1, 1, even_size(shape[kX], std::min(most[kX], cells))};

  // Cells at a block's edges lack neighbours, so the shape with the fewest of them wins.
  const int outer = most[kZ] > 1 ? kZ : kY;
  Index best{};
  int64_t fewest = INT64_MAX;
  for (int64_t widest : {1024, 512, 384, 256, 192, 128, 96, 64, 48, 32}) {
    Index block{1, 1, even_size(shape[kY], most[kY], 16),
                even_size(shape[kX], std::min(most[kX], widest))};
    // A larger block that leaves lanes idle would take too many steps.
    const int64_t lanes = std::max<int64_t>(block[kY], 8 * int(size));
    block[outer] = outer == kZ
                       ? even_size(shape[kZ], std::min(most[kZ], cells / (lanes * block[kX])))
                       : even_size(shape[kY], std::min(most[kY], cells / block[kX] / 32 * 32), 32);
    const int64_t edges = ceil_div(shape[outer], block[outer]) * shape[kX] +
                          ceil_div(shape[kX], block[kX]) * shape[outer];
    if (edges < fewest) best = block, fewest = edges;
  }
  return best;
}

std::optional<Pyramid> choose_pyramid(const Index& shape, const Transform& transform, int64_t step,
                                      const PyramidLimit& limit, BlockSize size) {
  std::vector<Level> levels;
  Index low = shape;
  while (int(levels.size()) < std::min(transform.depth, limit.depth)) {
    AxisSet axes = 0;
    for (int axis : {kZ, kY, kX})
      if (low[axis] >= kShortestSplit) axes |= transform.axes & axis_bit(axis);
    if (!axes) break;
    low = half_shape(low, axes, 0);
    const int z_splits =
        transform.split_details_in_time ? std::min(bit_length(low[kZ] / kShortestBranch), 4) : 0;
    const int64_t increase =
        step * transform.coarse_step_increase * int(std::min(levels.size(), kLastIncrease)) >> 4;
    levels.push_back(
        {axes, choose_block(low, limit.block, false, size), step + increase, z_splits});
  }
  if (levels.empty()) return {};
  return Pyramid(shape, std::move(levels), 0);
}

}  // namespace bpk
