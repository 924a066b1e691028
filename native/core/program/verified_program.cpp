#include "program/verified_program.hpp"

#include "kernels/kernels.hpp"

namespace bpk {
namespace {

using namespace program_words;

constexpr int kCellInputs = kResidual;
constexpr size_t kMaxParameters = 1 << 11;  // so that they fit in any GPU's workgroup memory

ir::Limits model_limits() {
  ir::Limits limits;
  limits.nodes = limits.work = 1 << 14, limits.lookups = 1 << 12;
  limits.tables = 64, limits.table_entries = 1 << 16;
  limits.wrapping = false;
  return limits;
}

ir::Range cell_input_range(int input) {
  auto within = [](int64_t size) { return ir::Range{-size, size}; };
  if (input == kSlot) return {1, (1 << 15) - 1};
  if (input == kPrediction) return {INT32_MIN, INT32_MAX};
  if (input == kFraction) return {-4, 3};
  if (input < kAbsent) return {0, INT32_MAX};
  if (input == kAbsent) return {0, 15};
  if (input < kMemory) return within((1 << 23) - 1);
  if (input < kDifferences) return within(1 << 28);
  return within(input < kErrors ? (1 << 20) - 1 : (1 << 23) - 4);
}

bool takes_a_cell(const std::vector<ir::Input>& inputs) {
  if (inputs.size() < kCellInputs) return false;
  for (const ir::Input& input : inputs)
    if (input.type != ir::Type::kInt) return false;
  for (int input = 0; input < kCellInputs; ++input) {
    const ir::Range declared = inputs[input].range, wanted = cell_input_range(input);
    if (declared.low != wanted.low || declared.high != wanted.high) return false;
  }
  return true;
}

bool gives_a_symbol(const ir::Graph& graph) {
  for (int place : graph.outputs)
    if (graph.nodes[place].type != ir::Type::kInt) return false;
  return graph.outputs.size() == kOutputs;
}

}  // namespace

VerifiedProgram::VerifiedProgram(ByteSpan serialised, bool is_network) : bytes_(serialised.copy()) {
  const ir::Graph graph = ir::Graph::read(serialised);
  if (!takes_a_cell(graph.inputs)) ir::refuse("the program does not take a cell's inputs");
  if (graph.inputs.size() > kCellInputs + kMaxParameters)
    ir::refuse("the program has more than " + with_commas(kMaxParameters) + " parameters");
  const ir::Proof proof = ir::verify(graph, model_limits());
  if (!gives_a_symbol(graph)) ir::refuse("the program does not give a symbol");

  work_ = proof.work, late_work_ = ir::work_after(graph, kSlot);
  for (size_t input = kCellInputs; input < graph.inputs.size(); ++input)
    parameter_ranges_.push_back(graph.inputs[input].range);
  if (is_network) {
    logistic_.assign(graph.tables[1].values.begin(), graph.tables[1].values.end());
    bins_.assign(graph.tables.back().values.begin(), graph.tables.back().values.end());
  } else {
    compiled_ = ir::compile(graph, proof, kCellInputs, kSlot);
  }
}

std::shared_ptr<const Program> VerifiedProgram::load(const std::vector<int32_t>& parameters) const {
  require(parameters.size() == parameter_ranges_.size(),
          "the program takes another number of parameters");
  if (compiled_) return compiled_->load(parameters);
  return kernels().load_network(parameters.data(), logistic_.data(), bins_.data());
}

}  // namespace bpk
