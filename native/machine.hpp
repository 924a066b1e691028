// Runs the bytecode of src/boundpack/ir/bytecode.py.
#pragma once

#include "evaluator.hpp"

namespace BOUNDPACK_ISA {

// The last three are rows; or a row, and the start and length of a table or of some weights.
// For a pair, the last is its two bounds.
struct Instruction {
  int32_t code, target, first, second, third;
};

struct Machine final : Runnable {
  std::vector<Instruction> code;
  int late_start = 0;
  std::vector<int32_t> rows;  // what each holds at first, in every lane
  std::vector<int32_t> weights, tables;

  // Throws unless the code stays within its memory.
  void check() const;
  std::unique_ptr<Evaluator> start() const override;
};

}  // namespace BOUNDPACK_ISA
