// Turns a selection with gaps into dense boxes to decode.
#pragma once

#include "decode/selection.hpp"

namespace bpk {

// Selected cells along one axis that lie close enough to be decoded together.
struct Run {
  int64_t first, count;  // among the selected
  int64_t start, stop;   // along the axis
};

using MergedAxes = std::array<MergedAxis, 4>;

// Runs along each of the four axes, whose products are the boxes. A box costs about `reach` more
// cells along each axis, and some time of its own, so a gap may be worth decoding through. Boxes
// with gaps are kept small, since they need memory.
std::array<std::vector<Run>, 4> plan_runs(const MergedAxes& axes, const Index& reach);

}  // namespace bpk
