// Rate-aware rounding: a lone coefficient costs many bits, so it must be larger to be kept.
#pragma once

#include "base/cells.hpp"

namespace bpk {

// In place, on a band in C order. To become one, a coefficient needs `rate_weight` more steps for
// each bit that it costs.
void quantise_rate_distortion(Cells<int32_t> band, int32_t step, float rounding,
                              double rate_weight);

}  // namespace bpk
