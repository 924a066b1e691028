// The shipped network's program, written out: faster than its bytecode, and the same
// to the bit. src/boundpack/array/learned/network.py explains the steps.
#pragma once

#include "evaluator.hpp"

namespace bpk::BOUNDPACK_ISA {

struct Network final : Runnable, NetworkShape {
  template <int kInputs>
  struct Unit {
    int32_t bias, pairs[kInputs / 2];
  };

  Network(const int32_t* parameters, const int32_t* logistic, const int32_t* bins);
  std::unique_ptr<Evaluator> start() const override;

  Unit<kFeatures> first[kUnits];
  Unit<kUnits> second[kUnits], last[kAnswers];
  int32_t lean_gain, spread_gain;
  int32_t logistic[kLogisticEntries + 1] = {};  // after a zero
  int32_t bins[kBins];
  int32_t edges[6][kBins / 2] = {};  // those that each round of the search may try
};

}  // namespace bpk::BOUNDPACK_ISA
