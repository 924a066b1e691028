// Gathers selections into groups, where one box around a group is cheaper than one for each.
#pragma once

#include "decode/selections.hpp"
#include "format/part.hpp"

namespace bpk {

// What decoding a box costs, in the time that it takes to finish one cell.
struct BoxCosts {
  Shape shape;         // of what the boxes lie in
  Shape margin;        // along each axis, the cells that are worked on beside the box's own
  Shape reach;         // and about those that its blocks hold
  double each;         // for the box itself
  int64_t most_cells;  // around a group

  // Where blocks are decoded only once, however many boxes need them.
  static BoxCosts of(const CodedPart& part, const Shape& shape, int64_t most_cells);
};

struct Group {
  Region box;
  std::vector<size_t> members;
};

// Groups that lie near each other come one after another.
std::vector<Group> group(const Selections& selections, const BoxCosts& costs);
// The same, but it first cuts selections that are too long to be in one group.
std::vector<Group> cut_and_group(Selections& selections, const BoxCosts& costs, Budget budget);

}  // namespace bpk
