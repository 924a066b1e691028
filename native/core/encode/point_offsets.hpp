// Lattices whose points carry their own bit patterns, for data with few distinct values.
#pragma once

#include "encode/layers.hpp"
#include "encode/part_statistics.hpp"
#include "encode/source_grid.hpp"

namespace bpk {

// By the sample, beside a lattice with this step.
bool dictionary_may_pay(const PartStatistics& statistics, double step);

struct Dictionary {
  Array<int32_t> points;        // each cell's place in the table
  std::vector<uint64_t> table;  // of bit patterns, by rising value
};

// If the distinct values are few, and no grid does as well.
std::optional<Dictionary> find_dictionary(const PartStatistics& statistics, double bound,
                                          const MaybeSource& source, Workers& workers);

// What makes each point its cells' exact value. None if the cells of some point differ. `points`
// are in C order.
std::optional<CodedLayer> code_point_offsets(const Grid& grid, Cells<const int32_t> points,
                                             const PartStatistics& statistics, const Effort& effort,
                                             Workers& workers);

// What makes each point that is `used` the bit pattern that `exact` has for it.
CodedLayer code_point_table(const Grid& grid, const std::vector<uint64_t>& exact, const Bytes& used,
                            const Effort& effort, Workers& workers);

}  // namespace bpk
