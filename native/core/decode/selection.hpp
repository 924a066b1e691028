// The cells that a read takes, with any steps, and where they go, with any strides.
#pragma once

#include "format/header.hpp"

namespace bpk {

// What is taken along one axis. The indices rise; the strides count bytes, and have any sign.
struct Side {
  int64_t start, step, count;
  int64_t stride, mask_stride;
};

struct Selection {
  std::vector<Side> sides;
  char* data = nullptr;     // of the first cell
  uint8_t* mask = nullptr;  // or null

  // Holds a caller's arguments to the stream. Without `slices`, it takes all.
  static Selection of(const Header& header, const bpk_slice* slices, const bpk_array& out);
  // The same, in the memory that it has. Returns whether it takes any cell.
  bool assign(const Header& header, const bpk_slice* slices, const bpk_array& out);

  // How many parts it touches.
  int64_t parts(const Header& header) const;
  // The number of one of those, in rising order.
  int64_t part_number(const Header& header, int64_t place) const;
  // Leaves only what it takes from that part, counted from the part's corner.
  void narrow(const Header& header, int64_t place);
};

// What a selection takes along several axes of a part that are seen as one.
class MergedAxis {
 public:
  struct Place {
    int64_t index, offset, mask_offset;
  };

  // Adds an axis of `length` cells, which runs faster than those before.
  void append(const Side& side, int64_t length);

  int64_t count() const { return count_; }
  // Of the selected cell with this number.
  Place at(int64_t number) const;
  // The fastest axis.
  const Side& inner() const { return sides_.back(); }
  // Whether the cells lie evenly, in the part and in the output.
  bool is_even() const { return sides_.size() == 1; }

  // Calls visit(place, count) for stretches of the cells from `first` to `end` that lie evenly.
  template <class Visit>
  void each_stretch(int64_t first, int64_t end, Visit visit) const {
    for (int64_t count = inner().count - first % inner().count; first < end;
         first += count, count = inner().count)
      visit(at(first), std::min(count, end - first));
  }

 private:
  int64_t start_ = 0, count_ = 1;
  std::vector<Side> sides_{{0, 1, 1, 0, 0}};
};

// Copies cells of `size` bytes, which need not be aligned. The strides count bytes.
void copy_strided(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t count,
                  int size);

}  // namespace bpk
