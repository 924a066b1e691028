// Tells a fill value that nobody declared from data.
#pragma once

#include "encode/part_statistics.hpp"

namespace bpk {

// How many times their range a fill must lie from the other values.
double fill_distance(Number value);
// Whether a value is so many times further from a range than that is wide, or than `floor`.
// `times` is a power of two.
bool lies_apart(Number value, Number low, Number high, double times, double floor = 0);

struct Fills {
  std::vector<Number> values;
  bool differ_without_bound = false;
};

// Makes special cells of undeclared fill values, which would stretch the grid.
Fills mark_fills(PartStatistics& statistics, double bound);

}  // namespace bpk
