// The array to compress, as its owner holds it: of any rank, with any strides and alignment.
#pragma once

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "format/axis_map.hpp"
#include "format/header.hpp"

namespace bpk {

// Strides count bytes. One without data is absent, and so is whatever is made of it.
struct Strided {
  const uint8_t* data = nullptr;
  Shape shape, strides;
  int cell_bytes = 1;
  Device* device = nullptr;
  std::shared_ptr<void> owner{};  // of a copy

  static Strided of(Cells<const void> cells, int cell_bytes);
  static Strided dense(const void* data, const Shape& shape, int cell_bytes);
  Strided window(const Region& region) const;
  // Repeats the axes of length one.
  Strided broadcast(const Shape& to) const;
  // To a device, or with none to the host; a copy if it has to be.
  Strided moved_to(Device* place) const;
  // With the axes longer than one, merged wherever they allow it. There is at least one.
  Strided with_fewest_axes() const;
  // On the four axes, with rows that are contiguous and aligned, and on a device dense; a copy if
  // it has to be.
  Array<const void> arranged(const AxisMap& axes, Workers& workers) const;
  // To the host in C order, with a cell every `pitch` bytes.
  void copy_to(uint8_t* target, int pitch, Workers& workers) const;
};

struct Input {
  Strided values, mask;
  Strided foreign{};  // not zero where another part of the tile holds the cell
  Strided exact{};    // not zero at a few ordinary cells, which must come back as they are

  Input window(const Region& region) const {
    return {values.window(region), mask.window(region), foreign.window(region),
            exact.window(region)};
  }
  Input moved_to(Device* place) const {
    return {values.moved_to(place), mask.moved_to(place), foreign, exact};
  }
  // Of complex numbers, 1 is the imaginary part.
  Input component(int number) const {
    Input it = *this;
    if (number) it.values.data += values.cell_bytes;
    return it;
  }
};

// Calls visit(index) for each place of a shape, in C order, until that gives false. Returns whether
// it never did.
template <class Visit>
bool all_indices(const Shape& shape, Visit visit) {
  if (!cell_count(shape)) return true;
  for (Shape index(shape.size());;) {
    if (!visit(index)) return false;
    size_t axis = shape.size();
    while (axis && ++index[axis - 1] == shape[axis - 1]) index[--axis] = 0;
    if (!axis) return true;
  }
}

inline const uint8_t* cell_at(const Strided& cells, const Shape& index) {
  const uint8_t* cell = cells.data;
  for (size_t axis = 0; axis < index.size(); ++axis) cell += index[axis] * cells.strides[axis];
  return cell;
}

// By halving the longest axis, until it has at most so many cells.
Region middle_box(const Shape& shape, int64_t cells);
// The index of the cell with this number in C order.
Shape unravel(int64_t number, const Shape& shape);
// Whether `count` slices along an axis from `first` on have the bits of those from `second` on.
bool same_slices(const Strided& cells, size_t axis, int64_t first, int64_t second,
                 int64_t count = 1);

// The last axis as x, and all others as y.
AxisMap as_rows(const Shape& shape);

}  // namespace bpk
