// Rounds wavelet coefficients the other way, one at a time, wherever that saves bits.
//
// Under a bound on each value, an error costs nothing until it needs a correction. So a coefficient
// may shrink if that takes no cell beyond the bound, and grow if that brings enough cells back.
#pragma once

#include <functional>

#include "base/workers.hpp"
#include "encode/rate_distortion.hpp"
#include "format/pyramid.hpp"

namespace bpk {

struct Rerounding {
  int passes = 0;
  int64_t most_cells = 0;  // that a coefficient may touch; coarser bands are left as they are

  bool operator==(const Rerounding& other) const {
    return passes == other.passes && most_cells == other.most_cells;
  }
};

// What the pyramid should come near, in points of its grid.
struct WaveletTarget {
  std::function<Array<int32_t>(const Box& piece)> points_in;
  Cells<const uint8_t> holes;
  double bound;
};

// In place. The lowest band stays as it is, and so does a part of only a few lines.
void reround(const Pyramid& pyramid, std::vector<RoundedBand>& bands, const WaveletTarget& target,
             const Rerounding& effort, Workers& workers);

}  // namespace bpk
