// How a part's values become integers, and what they must then decode to.
#pragma once

#include <cmath>

#include "encode/effort.hpp"
#include "encode/layout.hpp"
#include "encode/rerounding.hpp"
#include "format/grid.hpp"

namespace bpk {

// With no axes to transform, a lattice.
struct Plan {
  Grid grid{};
  Transform transform;
  const Effort* deepen = nullptr;  // adds levels for as long as estimates at this effort shrink
  int64_t step = 1;                // of the coefficients, in points of the grid
  double rounding = 0.4;           // of the coefficients; below one half, zero's cell is the widest
  bool flat = false;               // whether a lattice's blocks stay within one plane
  BlockSize block_size = BlockSize::kSmall;
  double rate_weight = 0;  // see `drop_costly_ones`
  Rerounding rerounding;
  double reach = 0;               // the bound that rerounding goes by, in points of the grid
  double up = 0.5;                // a value this many steps or fewer below a point gets that point
  int nest = 1;                   // steps in one of the coarsest rewritable lattice
  std::vector<uint64_t> special;  // the bit patterns of pinned values that become special cells
  // Against bias, in steps. A shift moves the points if the plan slides, and else adds to `up`.
  double shift = 0, min_shift = 0, max_shift = 0;
  bool slides = false;
  double watermark = 0;  // unless it is 0, the points slide by its multiples
  Index halvings{};      // along each axis, if the pyramid is to be linear

  Plan() = default;
  explicit Plan(Grid grid) : grid(std::move(grid)) {}

  bool is_wavelet() const { return transform.axes; }
  bool operator==(const Plan& other) const;
};

// `limit` holds for each single value. The mean error is measured against `bound`, unless that is
// 0.
struct ErrorLimits {
  double limit = INFINITY;
  double bound = 0;
  bool relative = false;
  std::optional<Grid> unclamped{};  // for a rewritable stream: its coarsest grid
};

}  // namespace bpk
