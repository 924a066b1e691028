// A verified program as one straight line: loops unrolled, constants folded, nothing twice.
#pragma once

#include "program/verify.hpp"

namespace bpk::ir {

// Its inputs are not clamped: whoever runs it keeps them within their ranges.
struct Unrolled {
  std::vector<Node> nodes;
  std::vector<Range> ranges;
  std::vector<int> outputs;
};

// Only what the outputs need, with each constant and input just before its first use.
Unrolled unroll(const Graph& graph, const Proof& proof);

}  // namespace bpk::ir
