// For a range too wide for any lattice: the values within the bound of zero become one class, so
// that only the others need to be exact.
#pragma once

#include "encode/error_tally.hpp"

namespace bpk {

// Returns their errors. None if there are too few, and then it marks nothing.
std::optional<ErrorTally> mark_small_values(PartStatistics& statistics, const Goal& goal);

}  // namespace bpk
