// Rounding can spoil an order in the data that exact coding would gain from. These tell by a sample
// where it is worth coding a part in a second way.
#pragma once

#include "encode/source_grid.hpp"

namespace bpk {

constexpr int64_t kAlwaysRivalled = 4096;  // cells

bool may_lose_to_lossless(const PartStatistics& statistics, const MaybeSource& source,
                          double bound);
// Whether so many of the cells differ from their neighbours that no exact coding can be as small.
bool is_too_busy_for(const PartStatistics& statistics, int64_t bytes);
// Whether most cells are zero, and the others mostly stand alone.
bool has_scattered_values(const PartStatistics& statistics);

}  // namespace bpk
