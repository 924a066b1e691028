// Boxes on the four axes that the codec sees, and tiles that cover an array.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace bpk {

enum { kBatch, kZ, kY, kX };
using Index = std::array<int64_t, 4>;
using Shape = std::vector<int64_t>;  // of any rank

// Cells for one thread at a time: few enough to stay in its cache.
constexpr int64_t kTaskCells = 1 << 18;

// Of a dividend that is not negative.
inline int64_t ceil_div(int64_t a, int64_t b) { return a ? (a - 1) / b + 1 : 0; }
inline int bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }
inline int64_t cell_count(const Index& shape) { return shape[0] * shape[1] * shape[2] * shape[3]; }
// It stops at INT64_MAX.
int64_t cell_count(const Shape& shape);

struct Box {
  Index start{}, stop{};

  Index shape() const {
    return {stop[0] - start[0], stop[1] - start[1], stop[2] - start[2], stop[3] - start[3]};
  }
  bool operator==(const Box& other) const { return start == other.start && stop == other.stop; }
};

inline Box whole(const Index& shape) { return {{}, shape}; }
// `box`, counted from the corner of `outer`.
Box within(Box box, const Box& outer);
Box intersection(Box box, const Box& other);
// The whole tiles that `box` touches, as far as they lie in the shape.
Box cover(Box box, const Index& tile, const Index& shape);
// `box`, cut wherever a tile ends, in C order.
std::vector<Box> cut(const Box& box, const Index& tile);
// Pieces of about `cells` cells, made of whole units and cut along the leading axes first.
std::vector<Box> split(const Box& box, const Index& unit = {1, 1, 1, 1},
                       int64_t cells = kTaskCells);

template <class Visit>
void each_row(const Index& shape, Visit visit) {
  for (int64_t b = 0; b < shape[0]; ++b)
    for (int64_t z = 0; z < shape[1]; ++z)
      for (int64_t y = 0; y < shape[2]; ++y) visit(b, z, y);
}

// Boxes of one shape that cover an array, numbered in C order.
struct Tiling {
  Index shape{}, tile{}, count{};

  Tiling() = default;
  Tiling(const Index& shape, const Index& tile) : shape(shape), tile(tile) {
    for (int axis = 0; axis < 4; ++axis) count[axis] = ceil_div(shape[axis], tile[axis]);
  }

  int64_t size() const { return count[0] * count[1] * count[2] * count[3]; }
  int64_t tile_cells() const { return tile[0] * tile[1] * tile[2] * tile[3]; }

  Index origin(int64_t number) const {
    Index origin;
    for (int axis = 3; axis >= 0; number /= count[axis--])
      origin[axis] = number % count[axis] * tile[axis];
    return origin;
  }

  Index extent(const Index& origin) const {
    Index extent;
    for (int axis = 0; axis < 4; ++axis)
      extent[axis] = std::min(tile[axis], shape[axis] - origin[axis]);
    return extent;
  }

  Box box(const Index& origin) const {
    Box box{origin, extent(origin)};
    for (int axis = 0; axis < 4; ++axis) box.stop[axis] += origin[axis];
    return box;
  }

  int64_t number_at(const Index& cell) const {
    int64_t number = 0;
    for (int axis = 0; axis < 4; ++axis) number = number * count[axis] + cell[axis] / tile[axis];
    return number;
  }

  // Calls visit(number, origin) for each tile that meets a window.
  template <class Visit>
  void each_touching(const Index& start, const Index& size, Visit visit) const {
    Index first, touched;
    for (int axis = 0; axis < 4; ++axis) {
      first[axis] = start[axis] / tile[axis];
      touched[axis] = ceil_div(start[axis] + size[axis], tile[axis]) - first[axis];
    }
    each_row(touched, [&](int64_t b, int64_t z, int64_t y) {
      for (int64_t x = 0; x < touched[3]; ++x) {
        Index at{b, z, y, x};
        int64_t number = 0;
        for (int axis = 0; axis < 4; ++axis) {
          number = number * count[axis] + first[axis] + at[axis];
          at[axis] = (first[axis] + at[axis]) * tile[axis];
        }
        visit(number, at);
      }
    });
  }
};

}  // namespace bpk
