// Checks that a program is well formed.
#include "program/graph.hpp"

namespace bpk::ir {
namespace {

// The node's sources must be earlier nodes with values.
bool is_typed(const Graph& graph, const Node& node) {
  const auto& [op, type, sources, number] = node;
  Type taken[3] = {Type::kNone, Type::kNone, Type::kNone};
  for (int at = 0; at < sources.count; ++at) taken[at] = graph.nodes[sources[at]].type;
  const auto [first, second, third] = taken;
  const bool none = sources.count == 0, one = sources.count == 1, two = sources.count == 2;
  const bool alike = two && first == second, integers = alike && is_integer(first);

  if ((type == Type::kNone) != (op == Op::kWrite || op == Op::kEnd)) return false;
  if (number && op > Op::kLookup && op != Op::kLoop) return false;
  switch (op) {
    case Op::kConstant:
      return none && range_of(type).holds(number);
    case Op::kInput:
      return none && uint64_t(number) < graph.inputs.size() &&
             type == graph.inputs[size_t(number)].type;
    case Op::kLookup:
      return one && is_integer(first) && uint64_t(number) < graph.tables.size() &&
             type == graph.tables[size_t(number)].type;
    case Op::kVariable:
    case Op::kRead:
      return one && type == first;
    case Op::kWrite:
      return alike;
    case Op::kLoop:
      return none && type == Type::kInt && Range{1, INT32_MAX}.holds(number);
    case Op::kEnd:
      return none;
    case Op::kAdd:
    case Op::kSubtract:
    case Op::kMultiply:
    case Op::kMultiplyHigh:
    case Op::kMinimum:
    case Op::kMaximum:
      return integers && type == first;
    case Op::kMultiplyFraction:
      return alike && first == Type::kInt && type == first;
    case Op::kDivide:
      return alike && first == Type::kUint && type == first;
    case Op::kAnd:
    case Op::kOr:
    case Op::kXor:
      return alike && type == first;
    case Op::kShiftLeft:
    case Op::kShiftRight:
      return two && is_integer(first) && is_integer(second) && type == first;
    case Op::kAbsolute:
      return one && first == Type::kInt && type == first;
    case Op::kBitLength:
    case Op::kBitCount:
      return one && is_integer(first) && type == Type::kInt;
    case Op::kEqual:
    case Op::kLess:
      return integers && type == Type::kBool;
    case Op::kSelect:
      return first == Type::kBool && second == type && third == type;
    case Op::kCast:
      return one && is_integer(type);
  }
  return false;
}

void check_declarations(const Graph& graph) {
  for (size_t number = 0; number < graph.inputs.size(); ++number) {
    const auto [type, range] = graph.inputs[number];
    if (range.low > range.high || !range_of(type).holds(range))
      refuse("input " + std::to_string(number) + " has no range within its type");
  }
  for (size_t number = 0; number < graph.tables.size(); ++number) {
    const auto& [type, values] = graph.tables[number];
    bool fits = is_integer(type);
    for (int64_t value : values) fits &= range_of(type).holds(value);
    if (!fits)
      refuse("table " + std::to_string(number) +
             " holds something other than integers of its type");
  }
}

}  // namespace

void check_structure(const Graph& graph) {
  check_declarations(graph);
  const int count = int(graph.nodes.size());
  std::vector<char> visible(graph.nodes.size());
  std::vector<int> in_scope, loops;  // the places of the visible nodes, and of the open loops
  auto usable = [&](int place, bool variable) {
    return place >= 0 && place < count && visible[place] &&
           (graph.nodes[place].op == Op::kVariable) == variable;
  };
  for (int place = 0; place < count; ++place) {
    const Node& node = graph.nodes[place];
    const bool accesses = node.op == Op::kRead || node.op == Op::kWrite;
    for (int at = 0; at < node.sources.count; ++at)
      if (!usable(node.sources[at], accesses && at == 0))
        refuse(node_name(graph, place) + " uses a node that gives it no value there");
    if (!is_typed(graph, node))
      refuse(node_name(graph, place) + " has a wrong type, source or number");
    if (node.op == Op::kLoop) loops.push_back(place);
    if (node.op == Op::kEnd) {
      if (loops.empty()) refuse(node_name(graph, place) + " ends no loop");
      for (; visible[loops.back()]; in_scope.pop_back()) visible[in_scope.back()] = false;
      loops.pop_back();
    }
    if (node.type != Type::kNone) visible[place] = true, in_scope.push_back(place);
  }
  if (!loops.empty()) refuse("a loop does not end");
  if (graph.outputs.empty()) refuse("the program has no output");
  for (int place : graph.outputs)
    if (!usable(place, false)) refuse("an output is not a value outside all loops");
}

}  // namespace bpk::ir
