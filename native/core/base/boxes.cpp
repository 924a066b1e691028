#include "base/boxes.hpp"

#include "base/errors.hpp"

namespace bpk {

int64_t cell_count(const Shape& shape) {
  int64_t count = 1;
  for (int64_t length : shape) count = capped_product(count, length);
  return count;
}

Box within(Box box, const Box& outer) {
  for (int axis = 0; axis < 4; ++axis)
    box.start[axis] -= outer.start[axis], box.stop[axis] -= outer.start[axis];
  return box;
}

Box intersection(Box box, const Box& other) {
  for (int axis = 0; axis < 4; ++axis) {
    box.start[axis] = std::max(box.start[axis], other.start[axis]);
    box.stop[axis] = std::max(std::min(box.stop[axis], other.stop[axis]), box.start[axis]);
  }
  return box;
}

Box cover(Box box, const Index& tile, const Index& shape) {
  for (int axis = 0; axis < 4; ++axis) {
    box.start[axis] -= box.start[axis] % tile[axis];
    box.stop[axis] = std::min(ceil_div(box.stop[axis], tile[axis]) * tile[axis], shape[axis]);
  }
  return box;
}

std::vector<Box> cut(const Box& box, const Index& tile) {
  std::vector<Box> pieces;
  if (!cell_count(box.shape())) return pieces;
  const Tiling tiles(box.stop, tile);
  tiles.each_touching(box.start, box.shape(), [&](int64_t, const Index& origin) {
    pieces.push_back(intersection(tiles.box(origin), box));
  });
  return pieces;
}

std::vector<Box> split(const Box& box, const Index& unit, int64_t cells) {
  Index extents = box.shape(), tile = box.stop;
  if (cell_count(extents) <= cells) return {box};
  for (int axis = 0; axis < 4; ++axis) {
    const int64_t pieces = ceil_div(cell_count(extents), cells);
    if (pieces <= 1) continue;
    tile[axis] = ceil_div(ceil_div(extents[axis], pieces), unit[axis]) * unit[axis];
    extents[axis] = std::min(extents[axis], tile[axis]);
    if (tile[axis] > unit[axis]) break;
  }
  return cut(box, tile);
}

}  // namespace bpk
