// Holds a part's mean error near zero, by shifting its plan as far as that allows.
#pragma once

#include "encode/quantise.hpp"

namespace bpk {

// The mean error over so many cells, in bounds.
double allowed_bias(int64_t cells);

// Verifies the values, and if need be shifts them and does so again. None if no shift will do.
std::optional<BoundViolations> remove_bias(Quantised& quantised, const ErrorLimits& limits,
                                           int64_t cells);

}  // namespace bpk
