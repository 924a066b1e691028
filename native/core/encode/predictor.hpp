// Fits a band's predictor by reweighted least squares on a sample of its cells.
#pragma once

#include "encode/layers.hpp"

namespace bpk {

// The input's band, with weights if any pay.
Band fit_predictor(const BandInput& input, const Effort& effort);

}  // namespace bpk
