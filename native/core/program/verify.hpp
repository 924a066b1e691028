// Proves limits on a program's size, on its work and on every value in it.
#pragma once

#include "program/graph.hpp"

namespace bpk::ir {

// docs/ir.md gives these defaults.
struct Limits {
  int64_t nodes = 1 << 16;
  int64_t tables = 1 << 10, table_entries = 1 << 20;  // the latter of all tables together
  int64_t loops = 64, depth = 4;
  int64_t work = 1 << 18, lookups = 1 << 14;  // for one lane
  bool wrapping = true;                       // whether a result may overflow
};

struct Proof {
  int64_t work;
  std::vector<Range> ranges;  // by place, of all that each node with a value can give
};

// Throws ProgramError for any fault.
Proof verify(const Graph& graph, const Limits& limits);

// How many of the nodes run for one lane have a value that depends on an input.
int64_t work_after(const Graph& verified, int input);

}  // namespace bpk::ir
