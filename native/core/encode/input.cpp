#include "encode/input.hpp"

#include "encode/device.hpp"

namespace bpk {
namespace {

struct Axis {
  int64_t length, stride, target_stride;
};

// Those longer than one, merged wherever the source allows. There is at least one.
std::vector<Axis> fewest_axes(const Strided& cells, int pitch) {
  std::vector<Axis> axes;
  for (size_t number = 0; number < cells.shape.size(); ++number) {
    Axis axis{cells.shape[number], cells.strides[number], 0};
    if (axis.length == 1) continue;
    if (!axes.empty() && axes.back().stride == axis.length * axis.stride)
      axis.length *= axes.back().length, axes.pop_back();
    axes.push_back(axis);
  }
  if (axes.empty()) axes.push_back({1, cells.cell_bytes, 0});
  int64_t stride = pitch;
  for (size_t number = axes.size(); number--; stride *= axes[number].length)
    axes[number].target_stride = stride;
  return axes;
}

template <int kBytes>
void copy_tile(const Axis* axis, const Axis* last, const uint8_t* from, uint8_t* to) {
  const auto [length, stride, target_stride] = *axis;
  if (axis != last)
    for (int64_t at = 0; at < length; ++at)
      copy_tile<kBytes>(axis + 1, last, from + at * stride, to + at * target_stride);
  else if (stride == kBytes && target_stride == kBytes)
    std::memcpy(to, from, size_t(length) * kBytes);
  else
    for (int64_t at = 0; at < length; ++at)
      std::memcpy(to + at * target_stride, from + at * stride, kBytes);
}

bool same_cells(const Axis* axis, const Axis* last, const uint8_t* a, const uint8_t* b, int size) {
  if (axis == last && axis->stride == size) return !std::memcmp(a, b, size_t(axis->length * size));
  const CellType word{'u', size};
  for (int64_t left = axis->length; left--; a += axis->stride, b += axis->stride)
    if (axis == last ? word.load(a) != word.load(b) : !same_cells(axis + 1, last, a, b, size))
      return false;
  return true;
}

Strided with_role(const Strided& cells, const AxisMap& axes, int first, int last) {
  Strided chosen{cells.data, {}, {}, cells.cell_bytes, cells.device};
  for (int role = first; role <= last; ++role)
    for (size_t axis = 0; axis < cells.shape.size(); ++axis)
      if (axes.roles[axis] == role)
        chosen.shape.push_back(cells.shape[axis]), chosen.strides.push_back(cells.strides[axis]);
  return chosen;
}

}  // namespace

Strided Strided::of(Cells<const void> cells, int cell_bytes) {
  Strided it{static_cast<const uint8_t*>(cells.data), {}, {}, cell_bytes, cells.device};
  for (int axis = 0; axis < 4; ++axis)
    it.shape.push_back(cells.shape[axis]), it.strides.push_back(cells.stride[axis] * cell_bytes);
  return it;
}

Strided Strided::dense(const void* data, const Shape& shape, int cell_bytes) {
  Strided cells{static_cast<const uint8_t*>(data), shape, shape, cell_bytes};
  int64_t stride = cell_bytes;
  for (size_t axis = shape.size(); axis--; stride *= shape[axis]) cells.strides[axis] = stride;
  return cells;
}

Strided Strided::broadcast(const Shape& to) const {
  Strided wide{data, to, strides, cell_bytes, device, owner};
  for (size_t axis = 0; axis < to.size(); ++axis)
    if (shape[axis] == 1) wide.strides[axis] = 0;
  return wide;
}

Strided Strided::window(const Region& region) const {
  if (!data) return {};
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset += region.start[axis] * strides[axis];
  return {data + offset, region.shape, strides, cell_bytes, device, owner};
}

Strided Strided::moved_to(Device* place) const {
  Strided moved = *this;
  if (data && bool(place) != bool(device)) {
    const int64_t bytes = cell_count(shape) * cell_bytes;
    const std::shared_ptr<void> memory = place ? place->allocate(bytes) : allocate(bytes);
    (place ? place : device)->copy(*this, memory.get(), place);
    moved = dense(memory.get(), shape, cell_bytes), moved.owner = memory;
  }
  return moved.device = place, moved;
}

Strided Strided::with_fewest_axes() const {
  Strided merged{data, {}, {}, cell_bytes, device, owner};
  for (const Axis& axis : fewest_axes(*this, cell_bytes))
    merged.shape.push_back(axis.length), merged.strides.push_back(axis.stride);
  return merged;
}

Array<const void> Strided::arranged(const AxisMap& axes, Workers& workers) const {
  if (!data) return {};
  Array<const void> shared{{data, axes.shape(), c_strides(axes.shape()), device}, owner};
  bool fits = reinterpret_cast<uintptr_t>(data) % unsigned(cell_bytes) == 0;
  for (int role = kBatch; role <= kX; ++role) {
    const std::vector<Axis> merged = fewest_axes(with_role(*this, axes, role, role), cell_bytes);
    fits &= merged.size() == 1 && merged[0].stride % cell_bytes == 0;
    if (merged[0].length > 1) shared.stride[role] = merged[0].stride / cell_bytes;
  }
  if (fits && (device ? shared.stride == c_strides(shared.shape) : shared.stride[kX] == 1))
    return shared;
  const auto copy = empty_on<void>(device, shared.shape, cell_bytes);
  const Strided sorted = with_role(*this, axes, kBatch, kX);
  device ? device->copy(sorted, copy.data, true)
         : sorted.copy_to(static_cast<uint8_t*>(copy.data), cell_bytes, workers);
  return {copy, copy.owner};
}

// It copies cubes that stay in the cache, whichever way the source runs.
void Strided::copy_to(uint8_t* target, int pitch, Workers& workers) const {
  if (device) return moved_to(nullptr).copy_to(target, pitch, workers);
  const std::vector<Axis> axes = fewest_axes(*this, pitch);
  Shape tile, counts;
  for (const Axis& axis : axes) tile.push_back(axis.length);
  while (cell_count(tile) > kTaskCells / 4) {
    int64_t& longest = *std::max_element(tile.begin(), tile.end());
    longest = ceil_div(longest, 2);
  }
  for (size_t axis = 0; axis < axes.size(); ++axis)
    counts.push_back(ceil_div(axes[axis].length, tile[axis]));
  const auto copy = cell_bytes == 1   ? copy_tile<1>
                    : cell_bytes == 2 ? copy_tile<2>
                    : cell_bytes == 4 ? copy_tile<4>
                                      : copy_tile<8>;
  workers.each(cell_count(counts), [&](int64_t number) {
    std::vector<Axis> its = axes;
    int64_t from = 0, to = 0;
    for (size_t axis = axes.size(); axis--; number /= counts[axis]) {
      const int64_t start = number % counts[axis] * tile[axis];
      its[axis].length = std::min(tile[axis], axes[axis].length - start);
      from += start * axes[axis].stride, to += start * axes[axis].target_stride;
    }
    copy(&its.front(), &its.back(), data + from, target + to);
  });
}

Region middle_box(const Shape& shape, int64_t cells) {
  Region box{Shape(shape.size()), shape};
  while (cell_count(box.shape) > cells) {
    const size_t longest =
        size_t(std::max_element(box.shape.begin(), box.shape.end()) - box.shape.begin());
    box.start[longest] += box.shape[longest] / 4,
        box.shape[longest] = ceil_div(box.shape[longest], 2);
  }
  return box;
}

Shape unravel(int64_t number, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis--; number /= shape[axis])
    index[axis] = number % shape[axis];
  return index;
}

bool same_slices(const Strided& cells, size_t axis, int64_t first, int64_t second, int64_t count) {
  if (!cells.data || !cells.strides[axis] || !count) return true;
  Strided slices = cells;
  slices.shape[axis] = count;
  if (cells.device) {
    slices.data += first * cells.strides[axis];
    return cells.device->same_cells(slices, (second - first) * cells.strides[axis]);
  }
  const std::vector<Axis> axes = fewest_axes(slices, 1);
  return same_cells(&axes.front(), &axes.back(), cells.data + first * cells.strides[axis],
                    cells.data + second * cells.strides[axis], cells.cell_bytes);
}

AxisMap as_rows(const Shape& shape) {
  AxisMap axes{shape, std::vector<int>(shape.size(), kY)};
  if (!shape.empty()) axes.roles.back() = kX;
  return axes;
}

}  // namespace bpk
