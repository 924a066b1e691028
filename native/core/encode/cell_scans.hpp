// Plain passes over a window's cells, on the host or wherever they lie. Rows are contiguous.
#pragma once

#include "base/cell_type.hpp"
#include "kernels/kernels.hpp"

namespace bpk {

// Some ordinary cells and their neighbours along x, as bit patterns.
struct Pairs {
  std::vector<uint64_t> cells, neighbours;

  size_t size() const { return cells.size(); }
};

// See the kernels of the same names.
std::optional<Extremes> find_extremes(CellType type, Cells<const void> values, Holes holes);
Interior find_interior(CellType type, Cells<const void> values, Holes holes, uint64_t lowest,
                       uint64_t highest);
Pairs draw_pairs(int size, Cells<const void> values, Holes holes, int64_t count);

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

// For cells below `low` or above `high`; or with a `jump`, for those that are further than that
// from the cells on both sides of them.
struct CellTest {
  double low = 0, high = 0;
  std::optional<double> jump{};
};

// Rows are scanned in runs of so many cells, which 16 bits can count. Beyond its end, a cell's
// neighbour is the one on its other side.
constexpr int kScannedRun = 4096;

// Of the host's cells that are not skipped. None if there are more than `most`.
std::optional<std::vector<Index>> list_cells(CellType type, Cells<const void> values, Holes skipped,
                                             const CellTest& test, size_t most);

// Copies so many cells' bit patterns, with zeros before them.
void widen_patterns(int size, const void* cells, size_t count, uint64_t* patterns);

// Each is the nearest.
std::vector<double> to_doubles(CellType type, const std::vector<uint64_t>& patterns);

}  // namespace bpk
