// Plans the inverse wavelet for a box, as a tree of merges whose leaves are the bands.
#pragma once

#include "bands.hpp"

namespace bpk::gpu {

// Gives each band its window, and returns the address of the box's cells.
int64_t plan_merges(Plan& plan, const Pyramid& pyramid, const Box& box,
                    std::vector<Window>& windows);

}  // namespace bpk::gpu
