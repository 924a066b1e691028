// Plain passes over a window's cells, which the compiler turns into vector code. Rows are
// contiguous, but for a mask's.
#pragma once

#include "base/cell_type.hpp"
#include "kernels/kernels.hpp"

namespace bpk {

// Sets the cells of `classes` to 1 where the mask is not zero, and to 0 elsewhere. Returns how many
// are 1.
int64_t copy_mask(Holes mask, Cells<uint8_t> classes);

// Gives the class `number` to the cells that are not zero in `chosen`. Returns how many had class
// 0.
int64_t overwrite_classes(Holes chosen, Cells<uint8_t> classes, uint8_t number);

// How many cells, of those that are not skipped, have `pattern` in the bits of `relevant`.
int64_t count_pattern(int size, Cells<const void> values, Holes skipped, uint64_t pattern,
                      uint64_t relevant = UINT64_MAX);

// Gives the class `number` to the cells of class 0 that have the pattern. Returns how many.
int64_t mark_pattern(int size, Cells<const void> values, uint64_t pattern, Cells<uint8_t> classes,
                     uint8_t number);

// Sets `marks` to 1 where a float is not finite or has a class, and returns how many are 1.
int64_t mark_uncounted(CellType type, Cells<const void> values, Holes classes,
                       Cells<uint8_t> marks);

// The cells, of those that are not skipped, below `low` or above `high`. None if there are more
// than `most`.
std::optional<std::vector<Index>> cells_outside(CellType type, Cells<const void> values,
                                                Holes skipped, double low, double high,
                                                size_t most);
// Likewise, those that are further than `jump` from the cells on both sides of them.
std::optional<std::vector<Index>> peaks_along_rows(CellType type, Cells<const void> values,
                                                   Holes skipped, double jump, size_t most);

// Copies so many cells' bit patterns, with zeros before them.
void widen_patterns(int size, const void* cells, size_t count, uint64_t* patterns);

// Each is the nearest.
std::vector<double> to_doubles(CellType type, const std::vector<uint64_t>& patterns);

}  // namespace bpk
