// The machine has rows of lanes in memory, and one more in registers. An instruction may load that
// accumulator, then combines it with up to two rows, and may store it. Input n is row n.
#include "program/compile.hpp"

#include "kernels/kernels.hpp"
#include "program/selection.hpp"

namespace bpk::ir {
namespace {

constexpr int kLoads = 2, kStores = 1;  // flags below an instruction's code
constexpr size_t kMinTableRoom = 32;    // which the machine's short lookups read at once

// What does the same with its first two operands swapped, or else kStop.
Code swapped(Code code) {
  for (Code symmetric :
       {Code::kAdd, Code::kMultiply, Code::kMultiplyShort, Code::kMultiplyHigh, Code::kAnd,
        Code::kOr, Code::kXor, Code::kMinimum, Code::kMaximum, Code::kClamp, Code::kEqual})
    if (code == symmetric) return code;
  return code == Code::kSubtract ? Code::kSubtractFrom : Code::kStop;
}

// Where it can, each instruction takes the last one's value as its first operand.
void chain(Stage& stage) {
  for (size_t at = 1; at < stage.size(); ++at) {
    Operation& it = stage[at];
    if (swapped(it.code) == Code::kStop || it.operands[1] != stage[at - 1].value) continue;
    it.code = swapped(it.code), std::swap(it.operands[0], it.operands[1]);
  }
}

class Assembler {
 public:
  Assembler(const Graph& graph, const Unrolled& program, int lane_inputs, int values)
      : graph_(graph), values_(size_t(values)) {
    result_.parameter_count = graph.inputs.size() - size_t(lane_inputs);
    result_.row_numbers.resize(size_t(lane_inputs));
    number_leaves(program.nodes, lane_inputs);
    std::vector<int32_t>& entries = result_.code.tables;
    for (const Table& table : graph.tables) {
      table_starts_.push_back(int(entries.size()));
      const size_t end = entries.size() + std::max(table.values.size() + 1, kMinTableRoom);
      for (int64_t entry : table.values) entries.push_back(int32_t(entry));
      entries.resize(end);
    }
  }

  Compiled assemble(Selection selection) {
    // The late stage can run again and again, so what it reads of the first must stay.
    for (const Operation& it : selection.late)
      for (int operand : it.operands) values_[operand].lasting = true;
    for (const Operation& it : selection.late) values_[it.value].lasting = false;
    for (int value : selection.outputs) values_[value].lasting = true;
    put_stage(selection.early);
    result_.code.late_start = int(result_.code.code.size());
    put_stage(selection.late);
    for (int value : selection.outputs) result_.code.outputs.push_back(row_of(value));
    return std::move(result_);
  }

 private:
  struct Value {
    int row = -1;
    int number = 0;  // its place among the numbers, for a constant or a parameter
    int reads = 0;   // still to come in this stage
    bool lasting = false;
    bool paired = false;    // a dot product reads it
    bool borrowed = false;  // its row is free again after its last read
  };

  void number_leaves(const std::vector<Node>& nodes, int lane_inputs) {
    std::vector<int32_t>& numbers = result_.numbers = {0};
    for (size_t place = 0; place < nodes.size(); ++place) {
      const auto& [op, type, sources, number] = nodes[place];
      if (op != Op::kConstant) continue;
      values_[place].number = int(numbers.size());
      numbers.push_back(int32_t(type == Type::kBool ? -number : number));
    }
    for (size_t place = 0; place < nodes.size(); ++place) {
      if (nodes[place].op != Op::kInput) continue;
      const int input = int(nodes[place].number);
      if (input < lane_inputs)
        result_.code.inputs.push_back(values_[place].row = input);
      else
        values_[place].number = int(numbers.size()) + input - lane_inputs;
    }
    std::sort(result_.code.inputs.begin(), result_.code.inputs.end());
  }

  // A value gets a row when it first needs one.
  int row_of(int value) {
    Value& it = values_[value];
    if (it.row < 0) {
      it.row = int(result_.row_numbers.size());
      result_.row_numbers.push_back(it.number);
    }
    return it.row;
  }

  // All but its code and its target.
  Instruction with_operands(const Operation& it, bool chained) {
    if (it.code == Code::kDot) {
      std::vector<int>& weights = result_.weight_numbers;
      const int first = int(weights.size() / 2);
      for (int weight : it.weights) weights.push_back(values_[weight].number);
      if (weights.size() % 2) weights.push_back(0);
      return {0, 0, row_of(it.operands[0]), first, int(it.operands.size())};
    }
    int fields[3] = {};
    for (size_t at = chained; at < it.operands.size(); ++at) fields[at] = row_of(it.operands[at]);
    if (it.code >= Code::kLookup)
      fields[1] = table_starts_[it.table], fields[2] = int(graph_.tables[it.table].values.size());
    if (it.code == Code::kPair)
      fields[2] = int32_t(uint32_t(it.bounds.high) << 16 | uint16_t(it.bounds.low));
    return {0, 0, fields[0], fields[1], fields[2]};
  }

  void put_stage(Stage& stage) {
    chain(stage);
    for (const Operation& it : stage)
      for (int operand : it.operands) {
        ++values_[operand].reads;
        // A dot product's pairs lie in a run of rows of their own.
        if (it.code == Code::kDot) values_[operand].paired = true, row_of(operand);
      }
    std::vector<int> free_rows;
    for (size_t at = 0; at < stage.size(); ++at) {
      const Operation& it = stage[at];
      const bool chained = at > 0 && it.operands[0] == stage[at - 1].value;
      Instruction instruction = with_operands(it, chained);
      for (int operand : it.operands)
        if (Value& read = values_[operand]; !--read.reads && read.borrowed)
          free_rows.push_back(read.row);

      Value& made = values_[it.value];
      const bool passed_on = at + 1 < stage.size() && stage[at + 1].operands[0] == it.value;
      const bool stores = made.paired || made.lasting || made.reads > int(passed_on);
      made.borrowed = stores && !made.paired && !made.lasting;
      if (made.borrowed && !free_rows.empty()) made.row = free_rows.back(), free_rows.pop_back();
      if (stores) instruction.target = row_of(it.value);
      const bool loads = !chained && it.code != Code::kDot;
      instruction.code = 4 * int(it.code) + kLoads * loads + kStores * stores;
      result_.code.code.push_back(instruction);
    }
    result_.code.code.push_back({int(Code::kStop), 0, 0, 0, 0});
  }

  const Graph& graph_;
  std::vector<Value> values_;
  std::vector<int> table_starts_;
  Compiled result_;
};

}  // namespace

std::shared_ptr<const Program> Compiled::load(const std::vector<int32_t>& parameters) const {
  require(parameters.size() == parameter_count, "the program takes another number of parameters");
  auto number = [&](size_t place) {
    return place < numbers.size() ? numbers[place] : parameters[place - numbers.size()];
  };
  Bytecode whole = code;
  for (int place : row_numbers) whole.rows.push_back(number(place));
  for (size_t at = 0; at < weight_numbers.size(); at += 2)
    whole.weights.push_back(int32_t(uint32_t(number(weight_numbers[at + 1])) << 16 |
                                    uint16_t(number(weight_numbers[at]))));
  return kernels().load_bytecode(std::move(whole));
}

Compiled compile(const Graph& graph, const Proof& proof, int lane_inputs, int late_input) {
  require(
      lane_inputs >= 0 && size_t(lane_inputs) <= graph.inputs.size() && late_input < lane_inputs,
      "the program has no such input");
  const Unrolled program = unroll(graph, proof);
  Selection selection = select_instructions(program, lane_inputs, late_input);
  Assembler assembler(graph, program, lane_inputs, selection.values);
  return assembler.assemble(std::move(selection));
}

}  // namespace bpk::ir
