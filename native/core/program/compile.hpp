// Compiles a program for the CPU's machine, which runs 32 lanes at a time.
#pragma once

#include "kernels/program.hpp"
#include "program/verify.hpp"

namespace bpk::ir {

// Bytecode that still lacks its parameters.
struct Compiled {
  Bytecode code;                 // without rows and weights
  std::vector<int32_t> numbers;  // a zero and the constants; the parameters will follow
  std::vector<int> row_numbers, weight_numbers;  // places among those
  size_t parameter_count = 0;

  // The parameters must lie within their ranges, as the inputs must when it runs.
  std::shared_ptr<const Program> load(const std::vector<int32_t>& parameters) const;
};

// Inputs from `lane_inputs` on are parameters. Work that needs `late_input`, unless that is -1,
// comes last.
Compiled compile(const Graph& graph, const Proof& proof, int lane_inputs, int late_input);

}  // namespace bpk::ir
