// The map between a part's integers and its values, and the encoder's check of the result.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "cells.hpp"

namespace BOUNDPACK_ISA {

// Point n, from 0 to `last`, is origin + n * step: times 2^exponent and rounded if the grid is
// linear, a bit pattern otherwise. Values are given as bit patterns.
struct Grid {
  char kind;
  int size;
  bool linear;
  uint64_t origin, step;  // two's complement
  int exponent;
  uint64_t last;
  int low_bits;  // of n, kept in a second word
  uint64_t lowest, highest;
  std::vector<std::array<uint64_t, 2>> substitutes;  // from, to
  int32_t correction;                                // points per unit of correction
};

// A part's integers. `low` goes with Grid::low_bits, `signs` with a grid of float patterns.
template <class Word>
struct Words {
  Cells<Word> high, low, signs;
};

// Of the cells that are no holes, as bit patterns. NaN sorts beyond the infinity of its sign.
struct Extremes {
  uint64_t lowest, highest;
  uint64_t smallest;  // without the sign bit
  uint64_t bits;      // all patterns or-ed
};

// None if every cell is a hole.
std::optional<Extremes> find_extremes(char kind, int size, Cells<const void> values,
                                      Cells<const uint8_t> holes);

// Of the cells that are no holes, and lie strictly between two ends. As bit patterns.
struct Interior {
  std::optional<std::array<uint64_t, 2>> ends;
  int64_t below, above;  // how many lie at the lower end or beyond it, and at the upper
};

Interior find_interior(char kind, int size, Cells<const void> values, Cells<const uint8_t> holes,
                       uint64_t lowest, uint64_t highest);

// The cells from `lowest` to `highest` must decode to `value`, or to themselves. As bit patterns.
struct Pin {
  uint64_t lowest, highest, value;
};

struct Rounding {
  double up;  // a value this many steps or fewer below a point gets that point
  int nest;   // steps in one of a rewritable grid, whose cells no value may leave
  std::vector<std::pair<Pin, int32_t>> pinned;  // and the point that each gets
};

void quantise(const Grid& grid, const Rounding& rounding, Cells<const void> values,
              Words<int32_t> words);

// `out` may have any strides. Class c > 0 stands for palette[c - 1].
void reconstruct(const Grid& grid, Words<const int32_t> words, Cells<const int8_t> corrections,
                 Cells<const uint8_t> classes, const std::vector<uint64_t>& palette,
                 Cells<void> out);

struct Tolerance {
  double limit;    // 0: the same bits
  bool relative;   // whether the limit is a share of each value
  uint64_t whole;  // the limit for integers
  double unit;     // errors are multiplied by this before they are summed
  std::vector<Pin> pins;
  // For rewritable streams: the coarsest grid, without its clamp, which later rounds may decode to.
  std::optional<Grid> unclamped;
  bool nested;  // whether the part's own grid is finer than that
};

// Places count cells tile by tile.
struct Findings {
  double max_error = 0, max_share = 0;
  double squares = 0, sum = 0;  // of the errors, in the tolerance's unit
  // The cells that changed, and their summed magnitudes in that unit. Only for a relative or
  // rewritable tolerance.
  double moved = 0, magnitudes = 0;
  std::vector<int64_t> corrections;  // place << 8 | amount as a byte
  std::vector<int64_t> patches;      // place, then what to add to the bit pattern
};

// Compares the window at `start` with what it decodes to, and lists the fixes that it needs.
Findings check(const Grid& grid, Words<const int32_t> words, Cells<const void> values,
               Cells<const uint8_t> holes, const Tolerance& tolerance, const Tiling& tiles,
               const Index& start);

}  // namespace BOUNDPACK_ISA
