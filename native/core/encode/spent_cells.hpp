// The cells that a write to a store's chunk leaves as they were.
#pragma once

#include "encode/input.hpp"

namespace bpk {

// The flags are in C order, with one for each component.
struct SpentCells {
  Bytes unchanged;
  // Those among them whose bound is used up: any coding leaves zeros and kept values as they are.
  Bytes spent;
  int64_t spent_count = 0;
  int64_t ordinary = 0;  // the spent ones, and those that have changed
};

// `old` is dense.
SpentCells find_spent_cells(const Strided& values, int components, const void* old, CellType type,
                            const std::vector<uint64_t>& kept);

}  // namespace bpk
