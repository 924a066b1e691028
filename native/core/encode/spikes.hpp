// Finds single cells that are far from the rest, such as hot pixels. As special cells with a patch
// they cost a few bytes, and neither stretch the grid nor ring through a wavelet.
#pragma once

#include "encode/part_statistics.hpp"

namespace bpk {

// Those far beyond the range of the others. A value that many cells share is left to the fills.
std::vector<Index> far_spikes(const PartStatistics& statistics, double bound, Workers& workers);
// Those far from their own neighbours, in data that are otherwise smooth.
std::vector<Index> local_spikes(const PartStatistics& statistics, double bound, Workers& workers);

}  // namespace bpk
