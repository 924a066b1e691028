// What the kernels take and give when they survey, quantise and check a part's values.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "base/cells.hpp"
#include "format/grid.hpp"

namespace bpk {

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

using WordEnds = std::array<std::optional<Extremes>, 3>;  // for each of a grid's words

// Of the cells that are no holes, and lie strictly between two ends. As bit patterns.
struct Interior {
  std::optional<std::array<uint64_t, 2>> ends;
  int64_t below, above;  // how many lie at the lower end or beyond it, and at the upper
};

// The cells from `lowest` to `highest` must decode to `value`, or to themselves. As bit patterns.
struct Pin {
  uint64_t lowest, highest, value;
};

struct Rounding {
  double up;  // a value this many steps or fewer below a point gets that point
  int nest;   // steps in one of a rewritable grid, whose cells no value may leave
  std::vector<std::pair<Pin, int32_t>> pinned;  // and the point that each gets
};

struct Tolerance {
  double limit;    // 0: the same bits
  bool relative;   // whether the limit is a share of each value
  uint64_t whole;  // the limit for integers
  double unit;     // errors are multiplied by this before they are summed
  std::vector<Pin> pins;
  // For rewritable streams: the coarsest grid, without its clamp, which later rounds may decode to.
  std::optional<Grid> unclamped;
  bool nested;  // whether the part's own grid is finer than that
  // No cell may pass from one of these or below it to above it, or back.
  std::vector<uint64_t> thresholds;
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

}  // namespace bpk
