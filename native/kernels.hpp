// The kernels outside the block coder. Unless it says otherwise, a window's rows are contiguous.
#pragma once

#include <string>
#include <vector>

#include "block.hpp"

namespace BOUNDPACK_ISA {

// copy.cpp

void copy_bytes(const uint8_t* source, int64_t size, uint8_t* target, int threads);

// descriptor.cpp

uint32_t checksum(const uint8_t* data, int64_t size, uint32_t seed);
std::string pack_numbers(const int64_t* numbers, int64_t count);
// Returns how many bytes the numbers took.
int64_t unpack_numbers(const uint8_t* data, int64_t size, int64_t* numbers, int64_t count,
                       int64_t most, bool zigzag);

// tables.cpp

// A context has changes to its first counts[context] amplitudes, and if any, a resolution.
struct TableChanges {
  const int64_t *built_in, *counts, *resolutions, *changes;
};

// The decoder's entries and the encoder's codes, with one more table for kIdleContext.
void build_entries(const TableChanges& tables, int32_t* entries);
void build_codes(const TableChanges& tables, int32_t* codes);

// wavelet.cpp

// Lifts along z or y, in place. The samples at even places are `low`, the others `high`.
void lift(Cells<int32_t> low, Cells<int32_t> high, int axis, bool inverse);
// Transforms along x.
void split_rows(Cells<const int32_t> rows, Cells<int32_t> low, Cells<int32_t> high);
// The inverse, for the columns from `first` on that fit in `rows`.
void merge_rows(Cells<const int32_t> low, Cells<const int32_t> high, int64_t first,
                Cells<int32_t> rows);
// Replaces c by sign(c) * floor(|c| / step + rounding); returns the least and greatest result.
std::array<int32_t, 2> quantise_coefficients(Cells<int32_t> band, int32_t step, float rounding);
void restore_coefficients(Cells<int32_t> band, Quantiser quantiser);

// inpaint.cpp

// Fills the holes of each plane smoothly, with a sweep of relaxation at each level but the
// finest. Planes with nothing but holes are left as they are.
void inpaint(Cells<int32_t> values, Cells<const uint8_t> holes);

// fit.cpp

// Groups of four cells: for each tap, then for the cell itself, four differences from the anchor.
struct Samples {
  int taps;
  std::vector<int32_t> groups;
  int64_t visited = 0;  // cells looked at, the flat ones that were left out included

  int64_t cells() const { return int64_t(groups.size()) / (taps + 1); }
};

Samples sample_cells(const Band& band, Cells<const int32_t> values, Cells<const uint8_t> holes,
                     int64_t wanted);
// The (taps + 1)^2 sums of products. With `weights`, a cell counts 1 / (floor + |its error|);
// without, 1 / (floor + its surroundings' activity)^2.
void weighted_products(const Samples& samples, const double* weights, double floor,
                       double* products);
// Least squares over at most `most_taps` taps, each of which cuts the squared error by at least
// `least_gain` of what is left. Returns the error left.
double solve_greedily(const double* products, int taps, int most_taps, double least_gain,
                      double* weights);

// sparse.cpp

// Adds the listed amounts, wrapping, to the window at `start`, which may have any strides.
// Tile t owns the entries from bounds[t] to bounds[t + 1]; the lists begin at entry `first`.
template <class T>
void scatter(const Tiling& tiles, const int64_t* bounds, int64_t first, int64_t count,
             const int32_t* gaps, const int32_t* low_words, const int32_t* high_words,
             const Index& start, Cells<T> target);

}  // namespace BOUNDPACK_ISA
