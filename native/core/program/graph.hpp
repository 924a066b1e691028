// What a program is made of. docs/ir.md defines each operation, and the bytes that list them.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace bpk::ir {

// A program is malformed, or passes a limit.
struct ProgramError : Corrupt {
  using Corrupt::Corrupt;
};

[[noreturn]] void refuse(const std::string& fault);

// Both ends are included.
struct Range {
  int64_t low = 0, high = 0;

  bool holds(int64_t value) const { return low <= value && value <= high; }
  bool holds(Range inner) const { return low <= inner.low && inner.high <= high; }
  Range operator|(Range other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

// Both lists are in the order of their codes.
enum class Type { kInt, kUint, kBool, kNone };
// clang-format off
enum class Op {
  kConstant, kInput, kLookup, kVariable, kRead, kWrite, kLoop, kEnd,
  kAdd, kSubtract, kMultiply, kMultiplyHigh, kMultiplyFraction, kDivide,
  kAnd, kOr, kXor, kShiftLeft, kShiftRight, kMinimum, kMaximum, kAbsolute,
  kBitLength, kBitCount, kEqual, kLess, kSelect, kCast,
};
// clang-format on

inline Range range_of(Type type) {
  if (type == Type::kInt) return {INT32_MIN, INT32_MAX};
  return {0, type == Type::kUint ? UINT32_MAX : 1};
}

inline bool is_integer(Type type) { return type == Type::kInt || type == Type::kUint; }

// The places of up to three earlier nodes.
struct Sources {
  int count = 0;
  int places[3] = {};

  int operator[](int at) const { return places[at]; }
  const int* begin() const { return places; }
  const int* end() const { return places + count; }
  int* begin() { return places; }
  int* end() { return places + count; }
};

struct Node {
  Op op;
  Type type;
  Sources sources;
  int64_t number;  // a constant, a count of trips, or which input or table
};

struct Input {
  Type type;
  Range range;
};

struct Table {
  Type type;
  Numbers values;
};

// A function of integers, applied to each lane by itself. Nodes run in order.
struct Graph {
  std::vector<Input> inputs;
  std::vector<Table> tables;
  std::vector<Node> nodes;
  std::vector<int> outputs;

  // From a serialised program, which has yet to be verified.
  static Graph read(ByteSpan deflated);
};

// For messages, such as "node 7 (ADD)".
std::string node_name(const Graph& graph, int place);

// Checks its types, its scopes and every number in it.
void check_structure(const Graph& graph);

// Calls visit(place, trip) for each node but END as it runs, with the trip that the loop around it
// is on. The graph must be well formed.
template <class Visit>
void execute(const Graph& graph, Visit visit) {
  struct Loop {
    int start;
    int64_t trip;
  };
  std::vector<Loop> loops{{-1, 0}};
  for (int place = 0; place < int(graph.nodes.size()); ++place) {
    const Op op = graph.nodes[place].op;
    if (op == Op::kLoop) loops.push_back({place, 0});
    if (op == Op::kEnd) {
      if (++loops.back().trip == graph.nodes[loops.back().start].number) {
        loops.pop_back();
        continue;
      }
      place = loops.back().start;
    }
    visit(place, loops.back().trip);
  }
}

}  // namespace bpk::ir
