// Sees a part of any rank as four axes: batch, z, y and x.
#pragma once

#include <vector>

#include "base/boxes.hpp"

namespace bpk {

// Each axis of the part has one of the four roles. Axes that share one are merged, in C order.
struct AxisMap {
  Shape part_shape;
  std::vector<int> roles;

  // Of the part, or of a selection from it.
  Index merged(const Shape& lengths) const {
    Index shape{1, 1, 1, 1};
    for (size_t axis = 0; axis < roles.size(); ++axis) shape[roles[axis]] *= lengths[axis];
    return shape;
  }
  Index shape() const { return merged(part_shape); }
  bool operator==(const AxisMap& other) const {
    return part_shape == other.part_shape && roles == other.roles;
  }
};

}  // namespace bpk
