// Lattices whose points carry their own bit patterns, for data with few distinct values.
#pragma once

#include "encode/layers.hpp"
#include "encode/part_statistics.hpp"
#include "encode/source_grid.hpp"

namespace bpk {

// Each cell's place among the distinct values, if those are few and no grid does as well. Otherwise
// it is absent.
Array<int32_t> dictionary_points(const PartStatistics& statistics, double bound,
                                 const MaybeSource& source, Workers& workers);

// What makes each point its cells' exact value. None if the cells of some point differ. `points`
// are in C order.
std::optional<CodedLayer> code_point_offsets(const Grid& grid, Cells<const int32_t> points,
                                             const PartStatistics& statistics, const Effort& effort,
                                             Workers& workers);

}  // namespace bpk
