// Rate-aware rounding: a lone coefficient costs many bits, so it must be larger to be kept.
#pragma once

#include "base/cells.hpp"

namespace bpk {

// A band of coefficients in C order, in steps, and what rounding has left of each.
struct RoundedBand {
  Array<int32_t> values;
  Array<int8_t> rests;          // see `kRestBits`
  std::array<int32_t, 2> ends;  // no value lies beyond these
};

// Of a cell in a band of this shape.
int neighbours_in(const Index& shape);
// What a coefficient costs for being one step larger, if its neighbours' sizes add up to `total`.
double bits_for_step(int total, int neighbours);

// To stay a one, a coefficient needs `rate_weight` more steps for each bit that it costs.
void drop_costly_ones(RoundedBand& band, double rate_weight);

}  // namespace bpk
