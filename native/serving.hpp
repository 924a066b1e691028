// PNG's row filters, and the finishing pass over a point map.
#pragma once

#include "cells.hpp"
#include "lanes.hpp"

namespace BOUNDPACK_ISA::serving {

// `step` is the bytes of a pixel. A filtered row has one more byte, in front, that names its
// filter.
void filter_row(const uint8_t* above, const uint8_t* row, int64_t size, int step, uint8_t* out);
void unfilter_row(const uint8_t* above, const uint8_t* in, int64_t size, int step, uint8_t* row);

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

void finish_rows(const PointMap& map, const Axis& down, const Axis& across, int64_t top,
                 int64_t rows, const Finished& out);

// Of the depths that the mask marks, which are positive.
struct Statistics {
  int64_t count;
  float least, most, lower_middle, upper_middle;
};

Statistics depth_statistics(const float* depth, const uint8_t* mask, int64_t size);

}  // namespace BOUNDPACK_ISA::serving
