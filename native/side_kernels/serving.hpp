// What the finishing pass over a point map takes and gives.
#pragma once

#include "base/cells.hpp"

namespace bpk::serving {

// For each output place along an axis: the two sources that it blends, and the nearest.
struct Axis {
  const int32_t *low, *high, *nearest;
  const float *weight, *ray;  // of `high`; the coordinate at a depth of 1
  int64_t sources, size;
};

// The region's first cells. Normals and chances may be absent.
struct PointMap {
  const float *points, *normals, *chances;
  int64_t pitch;  // in pixels
  float shift, scale;
};

// The first cells of some rows. Of the normals, at most one kind is present.
struct Finished {
  float *points, *depth, *normals;
  uint16_t* half_normals;
  uint8_t* mask;
  bool project, apply_mask;
};

// Of the depths that the mask marks, which are positive.
struct Statistics {
  int64_t count;
  float least, most, lower_middle, upper_middle;
};

}  // namespace bpk::serving
