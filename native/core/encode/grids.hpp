// Builds the grid for a bound. Whatever a grid misses is found and fixed later, by the check.
#pragma once

#include "encode/pins.hpp"
#include "encode/source_grid.hpp"

namespace bpk {

struct Span {
  Number lowest, highest;
};

Span clamps_of(const PartStatistics& statistics);
// Those, or the bulk of its values if a few far ones would make a grid long. Those get
// patched.
Span span_for(const PartStatistics& statistics, const Exact& step);

// One point: clamping alone makes the value.
Grid constant_grid(CellType type, Number value);
// The points phase + n * step that the span needs, and if it is linear, so many more at each end.
// None if the format cannot hold them. Both numbers are binary fractions.
std::optional<Grid> even_grid(const PartStatistics& statistics, const Exact& step,
                              const Exact& phase, Span span, int64_t below, int64_t above);
// Floats' magnitudes in even steps of their bit patterns, within `share` of each value.
Grid pattern_grid(const PartStatistics& statistics, double share = 0);
// The widest step for the bound whose points the type holds exactly, with one at `anchor`.
// A point beyond each end of the range, which the clamp draws in, gives that end exactly.
std::optional<Grid> lattice_grid(const PartStatistics& statistics, double bound, MaybeSource source,
                                 std::optional<Number> anchor);

struct WaveletGrid {
  Grid grid;
  int32_t step;  // how many of its points make up the step that was asked for
};

// A fine grid; none without headroom. `bound` is 0 if single values have none.
std::optional<WaveletGrid> wavelet_grid(const PartStatistics& statistics, const Pins& pins,
                                        const Exact& step, double bound);

// Planes that were rounded from origins of their own, as in GRIB, share only a fine grid. Its
// points' low bits are then constant along a row, and cost nothing in a word of their own.
Grid with_phases_apart(Grid grid, const PartStatistics& statistics);
// A linear grid with its origin moved by about so many points, if the format holds that. It moves
// by a multiple of `watermark`, unless that is 0.
std::optional<Grid> shifted(Grid grid, const Exact& points, double watermark);
// Names a neighbour for each kept value that the grid could produce.
Grid with_substitutes(Grid grid, const std::vector<uint64_t>& kept, double bound);

}  // namespace bpk
