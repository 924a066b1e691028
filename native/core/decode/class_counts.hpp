// Brings a wavelet part's classes into the means that its low bands give.
#pragma once

#include "decode/band_filter.hpp"
#include "decode/left_out.hpp"
#include "decode/loaded_part.hpp"

namespace bpk {

// The largest shift. Under a hole a pyramid has made-up values, which larger blocks would let in.
constexpr int kMaxShiftWithClasses = 3;

using PartBlocks = std::array<AxisBlocks, 4>;

inline Box box_of(const PartBlocks& blocks) {
  Box box;
  for (int axis = 0; axis < 4; ++axis)
    box.start[axis] = blocks[axis].start, box.stop[axis] = blocks[axis].stop;
  return box;
}

// Returns how many cells of each block are averaged. `means`, which are dense and of the cells
// that have no class, become the means of those; where there are none, a value that is set apart or
// NaN. The first class is missing if `masked` says so.
Array<double> count_classes(const LoadedPart& part, const PartBlocks& blocks,
                            const LeftOut& left_out, bool masked, Cells<double> means,
                            Workers& workers);

}  // namespace bpk
