// Chooses the shapes of things: parts, the axes' roles, blocks and pyramids.
#pragma once

#include <optional>

#include "format/axis_map.hpp"
#include "format/pyramid.hpp"

namespace bpk {

constexpr int64_t kPartCells = 1 << 25;  // with smaller ones, parsing would hold a GPU back

// The user's limit on the blocks, on the four axes.
using BlockLimit = std::optional<Index>;

// Along each axis.
inline Index smaller(Index shape, const Index& limit) {
  for (int axis = 0; axis < 4; ++axis) shape[axis] = std::min(shape[axis], limit[axis]);
  return shape;
}

// Keeps the axes in order where it can, but gives the lanes long enough ones to work on.
AxisMap choose_axis_map(const Shape& shape);
// Gives the lanes the axes along which reads of this shape run.
AxisMap axis_map_for_reads(const Shape& shape, Shape read_shape);
// With another axis as z, or with two roles swapped where the lanes still have enough to do.
std::vector<AxisMap> other_axis_maps(const AxisMap& axes);

// Cuts the leading axes first, for plain reads, but leaves enough depth to predict from. A
// `part_size` of 0 stands for the default.
Shape choose_part_shape(const Shape& shape, int cell_bytes, int64_t part_size);

// In 65,536 cells. Larger blocks have fewer edges, but make regions dearer, and leave a GPU less to
// do at once.
enum class BlockSize { kSmall = 1, kMedium = 2, kLarge = 4 };

// Small for a part that can fill a GPU.
BlockSize usual_block_size(const Index& shape);
// `flat` keeps each block within one plane.
Index choose_block(const Index& shape, const BlockLimit& limit = {}, bool flat = false,
                   BlockSize size = BlockSize::kSmall);

// What a pyramid should be like. With no axes to transform, there is none.
struct Transform {
  AxisSet axes = 0;
  int depth = 0;
  bool split_details_in_time = false;  // whether details are split further along z
  int coarse_step_increase = 0;        // in sixteenths, from each level to the next

  bool operator==(const Transform& other) const {
    return axes == other.axes && depth == other.depth &&
           split_details_in_time == other.split_details_in_time &&
           coarse_step_increase == other.coarse_step_increase;
  }
};

// What the encoder's pyramids have to keep to, for the sake of small reads.
struct PyramidLimit {
  AxisSet axes = 7;
  int depth = kMaxLevels;
  BlockLimit block{};
};

// None if there is nothing to transform.
std::optional<Pyramid> choose_pyramid(const Index& shape, const Transform& transform, int64_t step,
                                      const PyramidLimit& limit, BlockSize size);

}  // namespace bpk
