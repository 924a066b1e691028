#include "program/selection.hpp"

#include <map>
#include <optional>

namespace bpk::ir {
namespace {

constexpr size_t kMinProducts = 4;  // in a sum that is worth packing its factors for

// A sum of products of 16-bit numbers, and of whatever else.
struct Terms {
  std::vector<int> factors, weights, rest;
};

Code code_of(Op op, bool is_unsigned) {
  // clang-format off
  switch (op) {
    case Op::kAdd: return Code::kAdd;
    case Op::kSubtract: return Code::kSubtract;
    case Op::kMultiply: return Code::kMultiply;
    case Op::kMultiplyHigh: return is_unsigned ? Code::kUnsignedMultiplyHigh : Code::kMultiplyHigh;
    case Op::kMultiplyFraction: return Code::kMultiplyFraction;
    case Op::kDivide: return Code::kDivide;
    case Op::kAnd: return Code::kAnd;
    case Op::kOr: return Code::kOr;
    case Op::kXor: return Code::kXor;
    case Op::kShiftLeft: return Code::kShiftLeft;
    case Op::kShiftRight: return is_unsigned ? Code::kUnsignedShiftRight : Code::kShiftRight;
    case Op::kMinimum: return is_unsigned ? Code::kUnsignedMinimum : Code::kMinimum;
    case Op::kMaximum: return is_unsigned ? Code::kUnsignedMaximum : Code::kMaximum;
    case Op::kAbsolute: return Code::kAbsolute;
    case Op::kBitLength: return Code::kBitLength;
    case Op::kBitCount: return Code::kBitCount;
    case Op::kEqual: return Code::kEqual;
    case Op::kLess: return is_unsigned ? Code::kUnsignedLess : Code::kLess;
    case Op::kSelect: return Code::kSelect;
    case Op::kCast: return Code::kNegate;  // of a mask; other casts take no instruction
    default: return Code::kLookup;
  }
  // clang-format on
}

class Selector {
 public:
  Selector(const Unrolled& program, int lane_inputs, int late_input)
      : program_(program), nodes_(program.nodes), facts_(nodes_.size()) {
    selection_.values = int(nodes_.size());
    for (int place : program.outputs) ++facts_[place].uses;
    for (int place = 0; place < int(nodes_.size()); ++place) {
      const auto& [op, type, sources, number] = nodes_[place];
      Facts& facts = facts_[place];
      facts.value = place;
      facts.uniform = op == Op::kConstant || (op == Op::kInput && number >= lane_inputs);
      facts.late = op == Op::kInput && number == late_input;
      for (int source : sources) facts.late |= facts_[source].late, ++facts_[source].uses;
    }
  }

  Selection select() {
    // Backwards, so that the last addition of a sum claims the others.
    for (int place = int(nodes_.size()) - 1; place >= 0; --place) {
      const auto& [op, type, sources, number] = nodes_[place];
      if (op == Op::kAdd && !facts_[place].summed) claim_sum(place);
      if (op == Op::kMinimum && type == Type::kInt && is_own(sources[0], place, Op::kMaximum))
        facts_[sources[0]].absorbed = true;
    }
    for (int place = 0; place < int(nodes_.size()); ++place) {
      const auto& [op, type, sources, number] = nodes_[place];
      if (op == Op::kCast && nodes_[sources[0]].type != Type::kBool)
        facts_[place].value = facts_[sources[0]].value;
      else if (!facts_[place].terms.factors.empty())
        put_dot(place, facts_[place].terms);
      else if (sources.count && !facts_[place].absorbed)
        put_plain(place);
    }
    std::vector<int> reads(size_t(selection_.values));
    for (int place : program_.outputs) selection_.outputs.push_back(facts_[place].value);
    for (int value : selection_.outputs) ++reads[value];
    for (const Stage* stage : {&selection_.early, &selection_.late})
      for (const Operation& it : *stage)
        for (int value : it.operands) ++reads[value];
    for (Stage* stage : {&selection_.early, &selection_.late})
      *stage = with_early_pairs(std::move(*stage), reads);
    return std::move(selection_);
  }

 private:
  struct Facts {
    int value = 0;  // the node's own, unless it is a cast that changes no bit
    int uses = 0;
    bool uniform = false, late = false;
    bool summed = false;    // within a sum that has been looked at
    bool absorbed = false;  // by a later node's instruction
    Terms terms;            // if it ends a sum that is worth an instruction of its own
  };

  Stage& stage_of(int place) { return facts_[place].late ? selection_.late : selection_.early; }
  int new_value() { return selection_.values++; }
  bool is_short(int place) const { return kShort.holds(program_.ranges[place]); }
  bool is_below(int place, int limit) const {
    return Range{0, limit - 1}.holds(program_.ranges[place]);
  }

  // Whether a node is this operation, and only there for its user's sake.
  bool is_own(int place, int user, Op op) const {
    return nodes_[place].op == op && facts_[place].uses == 1 &&
           facts_[place].late == facts_[user].late;
  }

  void claim_sum(int root) {
    Terms terms;
    std::vector<int> inner, waiting{nodes_[root].sources[1], nodes_[root].sources[0]};
    while (!waiting.empty()) {
      const int place = waiting.back();
      waiting.pop_back();
      const int first = nodes_[place].sources[0], second = nodes_[place].sources[1];
      if (is_own(place, root, Op::kAdd)) {
        waiting.push_back(second), waiting.push_back(first);
      } else if (is_own(place, root, Op::kMultiply) && is_short(first) && is_short(second) &&
                 (facts_[first].uniform || facts_[second].uniform)) {
        terms.factors.push_back(facts_[second].uniform ? first : second);
        terms.weights.push_back(facts_[second].uniform ? second : first);
      } else {
        terms.rest.push_back(place);
        continue;
      }
      inner.push_back(place);
    }
    const bool worthwhile = terms.factors.size() >= kMinProducts;
    for (int place : inner) facts_[place].summed = true, facts_[place].absorbed = worthwhile;
    if (worthwhile) facts_[root].terms = std::move(terms);
  }

  void put_dot(int place, const Terms& terms) {
    Stage& stage = stage_of(place);
    std::vector<int> factors;
    for (int factor : terms.factors) factors.push_back(facts_[factor].value);
    std::vector<int>& pairs = pairs_[factors];
    for (size_t at = 2 * pairs.size(); at < factors.size(); at += 2) {
      pairs.push_back(new_value());
      stage.push_back(
          {Code::kPair, pairs.back(), {factors[(at + 1) % factors.size()], factors[at]}});
    }
    size_t left = terms.rest.size();
    stage.push_back({Code::kDot, left ? new_value() : place, pairs, 0, terms.weights});
    for (int term : terms.rest)
      stage.push_back(
          {Code::kAdd, --left ? new_value() : place, {stage.back().value, facts_[term].value}});
  }

  void put_plain(int place) {
    const auto& [op, type, sources, number] = nodes_[place];
    const int first = sources[0], second = sources[1];
    Operation it{code_of(op, nodes_[first].type == Type::kUint), place,
                 std::vector<int>(sources.begin(), sources.end()), int(number)};
    if (op == Op::kLookup && is_below(first, 32))
      it.code = is_below(first, 8) ? Code::kLookup8 : Code::kLookup32;
    if (op == Op::kMinimum && facts_[first].absorbed) {
      it.code = Code::kClamp;
      it.operands = {nodes_[first].sources[0], nodes_[first].sources[1], second};
    }
    // The upper halves' product is zero if either number is not negative.
    if (op == Op::kMultiply && is_short(first) && is_short(second) &&
        (program_.ranges[first].low >= 0 || program_.ranges[second].low >= 0))
      it.code = Code::kMultiplyShort;
    for (int& operand : it.operands) operand = facts_[operand].value;
    Stage& stage = stage_of(place);
    if ((op == Op::kShiftLeft || op == Op::kShiftRight) && !is_below(second, 32)) {
      stage.push_back({Code::kShiftCount, new_value(), {it.operands[1]}});
      it.operands[1] = stage.back().value;
    }
    stage.push_back(std::move(it));
  }

  // Its constant bounds, if it is a clamp that a pair can do.
  std::optional<Range> short_clamp(const Operation& it) const {
    if (it.code != Code::kClamp) return {};
    for (int end : {it.operands[1], it.operands[2]})
      if (nodes_[end].op != Op::kConstant || !is_short(end)) return {};
    return Range{nodes_[it.operands[1]].number, nodes_[it.operands[2]].number};
  }

  // Each pair comes as soon as its halves are there, and takes over clamps that it alone reads.
  Stage with_early_pairs(Stage stage, const std::vector<int>& reads) const {
    const int count = int(stage.size());
    std::vector<int> makers(reads.size(), -1);
    std::vector<char> gone(stage.size());
    std::vector<std::vector<int>> followers(stage.size());
    for (int at = 0; at < count; ++at) makers[stage[at].value] = at;
    for (int at = 0; at < count; ++at) {
      if (stage[at].code != Code::kPair) continue;
      std::vector<int>& halves = stage[at].operands;
      const int upper = makers[halves[0]], lower = makers[halves[1]];
      if (upper < 0 && lower < 0) continue;
      gone[at] = true, followers[std::max(upper, lower)].push_back(at);
      if (upper < 0 || lower < 0 || reads[halves[0]] > 1 || reads[halves[1]] > 1) continue;
      const auto bounds = short_clamp(stage[upper]), others = short_clamp(stage[lower]);
      if (!bounds || !others || bounds->low != others->low || bounds->high != others->high)
        continue;
      halves = {stage[upper].operands[0], stage[lower].operands[0]};
      stage[at].bounds = *bounds, gone[upper] = gone[lower] = true;
    }
    Stage placed;
    for (int at = 0; at < count; ++at) {
      if (!gone[at]) placed.push_back(std::move(stage[at]));
      for (int pair : followers[at]) placed.push_back(std::move(stage[pair]));
    }
    return placed;
  }

  const Unrolled& program_;
  const std::vector<Node>& nodes_;
  std::vector<Facts> facts_;
  std::map<std::vector<int>, std::vector<int>> pairs_;  // the values that hold each list of factors
  Selection selection_;
};

}  // namespace

Selection select_instructions(const Unrolled& program, int lane_inputs, int late_input) {
  return Selector(program, lane_inputs, late_input).select();
}

}  // namespace bpk::ir
