// Plans how a piece's cells are written to an output, whatever its strides.
#pragma once

#include "plan.hpp"

namespace bpk::gpu {

// An output, with one stride for each axis of the array, running the way the part does.
struct Target {
  int64_t memory;  // its number among those that a call writes to
  int64_t segment_cells, offset;
  Shape strides;

  // The real or imaginary parts of complex cells.
  Target component(int number) const;
};

// A cell's place, or a stride, in each of the three arrays that are walked together.
struct Places {
  int64_t source, classes, out;
};

struct WalkAxis {
  int64_t length;
  Places strides;
};

struct Walk {
  Code kernel;  // but for the walk's own traits
  int overlay;
  int64_t source, repeats;  // the addresses of their records; -1 if there are no repeats
  int transparent;
};

// Adds one task or more for each segment of the output that the cells reach. Axes are longer
// than 1.
void add_walks(Jobs& jobs, const Walk& walk, const Target& target, Places first,
               std::vector<WalkAxis> axes);

}  // namespace bpk::gpu
