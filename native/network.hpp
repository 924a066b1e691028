// The shipped network's program, written out: faster than its bytecode, and the same
// to the bit. src/boundpack/array/learned/network.py explains the steps.
#pragma once

#include "evaluator.hpp"

namespace BOUNDPACK_ISA {

struct Network final : Runnable {
  static constexpr int kFeatures = 32, kUnits = 16, kAnswers = 5;
  static constexpr int kParameters =
      (kFeatures + 1) * kUnits + (kUnits + 1) * (kUnits + kAnswers) + 2;
  static constexpr int kLogisticEntries = 2048, kBins = 64;

  template <int kInputs>
  struct Unit {
    int32_t bias, pairs[kInputs / 2];
  };

  // A bin is its first value times 16, plus its raw bits.
  Network(const int32_t* parameters, const int32_t* logistic, const int32_t* bins);
  std::unique_ptr<Evaluator> start() const override;

  Unit<kFeatures> first[kUnits];
  Unit<kUnits> second[kUnits], last[kAnswers];
  int32_t lean_gain, spread_gain;
  int32_t logistic[kLogisticEntries + 1] = {};  // after a zero
  int32_t bins[kBins];
  int32_t edges[6][kBins / 2] = {};  // those that each round of the search may try
};

}  // namespace BOUNDPACK_ISA
