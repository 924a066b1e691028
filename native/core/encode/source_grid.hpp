// Finds the grid that data were rounded to before they came here: integers, decimals, packing.
#pragma once

#include "encode/part_statistics.hpp"

namespace bpk {

// A sample's values lie within `slack` of phase + n * step. By default, the integers.
struct SourceGrid {
  Exact step = 1, phase = 0, slack = 0;
};

using MaybeSource = std::optional<SourceGrid>;

// How many low mantissa bits are zero in every ordinary cell of a float part.
int unused_bits(const PartStatistics& statistics);
// The mean log2 of the distance between the bit patterns that a float part uses.
double pattern_spacing(const PartStatistics& statistics);

// Only a grid that is about as coarse as the floats themselves, or coarser, counts.
MaybeSource find_source_grid(const PartStatistics& statistics);
// With a point exactly at zero, if one is that close to it.
MaybeSource through_zero(MaybeSource source);
// How many of the source's steps a value may move. Negative if rounding alone is too much.
Exact source_reach(const PartStatistics& statistics, const SourceGrid& source, const Exact& bound);

}  // namespace bpk
