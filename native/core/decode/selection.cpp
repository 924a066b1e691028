#include "decode/selection.hpp"

#include <cstring>

namespace bpk {
namespace {

int64_t magnitude(int64_t value) { return value == INT64_MIN ? INT64_MAX : std::abs(value); }

Side checked_side(const bpk_slice& slice, int64_t length) {
  require(slice.count >= 0, "a slice's count is negative");
  if (!slice.count) return {0, 1, 0, 0, 0};
  require(slice.start >= 0 && slice.start < length, "a slice starts outside the array");
  if (slice.count == 1) return {slice.start, 1, 1, 0, 0};
  require(slice.step, "a slice's step is zero");
  const int64_t room = slice.step < 0 ? slice.start : length - 1 - slice.start;
  require(magnitude(slice.step) <= room / (slice.count - 1), "a slice ends outside the array");
  return {slice.start, slice.step, slice.count, 0, 0};
}

void set_strides(std::vector<Side>& sides, int64_t Side::* stride, const int64_t* given, int size) {
  int64_t dense = size, span = size;
  for (size_t axis = sides.size(); axis--;) {
    Side& side = sides[axis];
    side.*stride = side.count == 1 ? 0 : given ? given[axis] : dense;
    dense = capped_product(dense, side.count);
    span = capped_sum(span, capped_product(magnitude(side.*stride), side.count - 1));
  }
  require(span < PTRDIFF_MAX, "the output spans more memory than there can be");
}

int64_t parts_along(const Side& side, int64_t length) {
  if (side.step >= length || !side.count) return side.count;
  return (side.start + (side.count - 1) * side.step) / length - side.start / length + 1;
}

// The first of the side's cells that lies in the `nth` part that it touches.
int64_t first_in_part(const Side& side, int64_t length, int64_t nth) {
  if (side.step >= length || !nth) return nth;
  return ceil_div(nth * length - side.start % length, side.step);
}

template <int kSize>
void copy_each(const char* from, int64_t from_stride, char* to, int64_t to_stride, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_stride, from + i * from_stride, kSize);
}

}  // namespace

Selection Selection::of(const Header& header, const bpk_slice* slices, const bpk_array& out) {
  Selection selection;
  selection.assign(header, slices, out);
  return selection;
}

bool Selection::assign(const Header& header, const bpk_slice* slices, const bpk_array& out) {
  require(out.size >= sizeof out, "bpk_array.size is not its size");
  require(out.dtype == header.dtype, "the output's dtype is not the stream's");
  require(out.rank == int(header.shape.size()), "the output's rank is not the stream's");
  require(out.shape || !out.rank, "the output has no shape");
  sides.clear(), data = static_cast<char*>(out.data), mask = out.mask;
  bool is_empty = false;
  for (int axis = 0; axis < out.rank; ++axis) {
    const int64_t length = header.shape[size_t(axis)];
    sides.push_back(checked_side(slices ? slices[axis] : bpk_slice{0, length, 1}, length));
    require(out.shape[axis] == sides.back().count,
            "the output's shape is not that of what is read");
    is_empty |= !sides.back().count;
  }
  if (is_empty) return false;
  require(out.data, "the output has no data");
  set_strides(sides, &Side::stride, out.strides, item_size(header.dtype));
  if (out.mask) set_strides(sides, &Side::mask_stride, out.mask_strides, 1);
  for (Side& side : sides) {
    if (side.step > 0) continue;
    const int64_t last = side.count - 1;
    data += last * side.stride, mask += last * side.mask_stride;
    side = {side.start + last * side.step, -side.step, side.count, -side.stride, -side.mask_stride};
  }
  return true;
}

int64_t Selection::parts(const Header& header) const {
  int64_t count = header.parts_per_tile();
  for (const Side& side : sides)
    if (!side.count) return 0;
  for (size_t axis = 0; axis < sides.size(); ++axis)
    count *= parts_along(sides[axis], header.part_shape[axis]);
  return count;
}

int64_t Selection::part_number(const Header& header, int64_t place) const {
  int64_t factor = header.parts_per_tile(), number = place % factor;
  place /= factor;
  for (size_t axis = sides.size(); axis--;) {
    const Side& side = sides[axis];
    const int64_t length = header.part_shape[axis], touched = parts_along(side, length);
    const int64_t first = first_in_part(side, length, place % touched);
    number += (side.start + first * side.step) / length * factor;
    place /= touched, factor *= ceil_div(header.shape[axis], length);
  }
  return number;
}

void Selection::narrow(const Header& header, int64_t place) {
  if (header.place_of(place).component) data += header.type().size, mask = nullptr;
  place /= header.parts_per_tile();
  for (size_t axis = sides.size(); axis--;) {
    Side& side = sides[axis];
    const int64_t length = header.part_shape[axis], touched = parts_along(side, length);
    const int64_t first = first_in_part(side, length, place % touched);
    place /= touched;
    data += first * side.stride;
    if (mask) mask += first * side.mask_stride;
    side.start = (side.start + first * side.step) % length;
    side.count = std::min(side.count - first, ceil_div(length - side.start, side.step));
  }
}

void MergedAxis::append(const Side& side, int64_t length) {
  start_ = start_ * length + side.start;
  for (Side& it : sides_) it.step *= it.count > 1 ? length : 1;
  if (side.count == 1) return;
  Side& outer = sides_.back();
  const auto follows = [&](int64_t Side::* member) {
    return outer.*member % side.count == 0 && outer.*member / side.count == side.*member;
  };
  if (outer.count == 1 ||
      (follows(&Side::step) && follows(&Side::stride) && follows(&Side::mask_stride)))
    outer = {0, side.step, outer.count * side.count, side.stride, side.mask_stride};
  else
    sides_.push_back(side);
  count_ *= side.count;
}

MergedAxis::Place MergedAxis::at(int64_t number) const {
  Place place{start_, 0, 0};
  for (size_t axis = sides_.size(); axis--;) {
    const Side& side = sides_[axis];
    int64_t along = number;
    if (axis) along %= side.count, number /= side.count;
    place.index += along * side.step, place.offset += along * side.stride;
    place.mask_offset += along * side.mask_stride;
  }
  return place;
}

void copy_strided(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t count,
                  int size) {
  if (from_stride == size && to_stride == size)
    std::memcpy(to, from, size_t(count * size));
  else
    (size == 1   ? copy_each<1>
     : size == 2 ? copy_each<2>
     : size == 4 ? copy_each<4>
                 : copy_each<8>)(static_cast<const char*>(from), from_stride,
                                 static_cast<char*>(to), to_stride, count);
}

}  // namespace bpk
