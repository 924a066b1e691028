// The search of effort "best", which encodes a whole part again for each tuning that it tries.
#pragma once

#include <functional>

#include "encode/layout.hpp"

namespace bpk {

// Good on most fields.
constexpr double kRateWeight = 0.06;
constexpr int kCoarseStepIncrease = 2;

// With no axes to transform, a lattice. The other fields are as in a plan.
struct Tuning {
  Transform transform{0, 0, false, kCoarseStepIncrease};
  double step = 0;  // in bounds
  double rate_weight = kRateWeight;
  int passes = 1;  // of rerounding
  int shift = 0;   // of a lattice, in sixteenths of its step
  bool flat = false, large = true;

  bool operator==(const Tuning& other) const;
};

// Changes one setting at a time, for as long as the part shrinks. `wavelet` is where to start among
// those, whatever its axes. `size_of` is infinite for a tuning that cannot be used.
void search_tunings(const Index& shape, const Tuning& wavelet,
                    const std::function<double(const Tuning&)>& size_of);

}  // namespace bpk
