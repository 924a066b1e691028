// A model's integer program, ready to code blocks. docs/model-format.md defines them.
#pragma once

#include <memory>
#include <vector>

#include "base/cells.hpp"
#include "format/band.hpp"

namespace bpk {

constexpr int kNeighbours = 16, kMemories = 4;

// The program's inputs. An observer has one more, the residual itself.
namespace program_words {
enum Input {
  kSlot,
  kPrediction,
  kFraction,
  kBelow,
  kAbove,
  kAbsent,
  kEarlier,
  kMemory = kEarlier + 2,
  kDifferences = kMemory + kMemories,
  kErrors = kDifferences + kNeighbours,
  kResidual = kErrors + kNeighbours,
};
enum Output { kStart, kEnd, kBase, kBits, kNextMemory, kOutputs = kNextMemory + kMemories };
}  // namespace program_words

// The last three are rows; or a row, and the start and length of a table or of some weights.
// For a pair, the last is its two bounds.
struct Instruction {
  int32_t code, target, first, second, third;
};

struct Bytecode {
  std::vector<Instruction> code;
  int late_start = 0;
  std::vector<int32_t> rows;  // what each holds at first, in every lane
  std::vector<int32_t> weights, tables;
  std::vector<int> inputs, outputs;  // the rows of the inputs that are read, and of each output
};

struct NetworkShape {
  static constexpr int kFeatures = 32, kUnits = 16, kAnswers = 5;
  static constexpr int kParameters =
      (kFeatures + 1) * kUnits + (kUnits + 1) * (kUnits + kAnswers) + 2;
  static constexpr int kLogisticEntries = 2048, kBins = 64;
};

// A block gets the most states that take at most 1 / `share` of its bytes. But it gets enough that
// the GPU's kernel takes at most `most_trips` trips of its loops.
struct ProgramStateRule {
  int64_t share, most_trips;
};

// In 64ths, of the errors one and two batches earlier.
using BatchWeights = std::array<int32_t, 2>;

// It stays with the instruction set that loaded it.
class Program {
 public:
  virtual ~Program() = default;

  // Each of the inputs and outputs is a row of `count` words.
  virtual void run_lanes(const int32_t* inputs, int64_t count, int32_t* outputs) const = 0;

  // As the kernels of the same names, which use tables.
  virtual void decode_blocks(const Band& band, BatchWeights weights, const uint8_t* payload,
                             int64_t payload_bytes, const BlockRecord* index, const Index& start,
                             Cells<const uint8_t> holes, Quantiser quantiser,
                             Cells<int32_t> out) const = 0;
  virtual std::vector<uint16_t> encode_blocks(const Band& band, BatchWeights weights,
                                              ProgramStateRule rule, Cells<const int32_t> values,
                                              Cells<const uint8_t> holes, int64_t first,
                                              int64_t stop, BlockRecord* index) const = 0;

  // Runs the program on a block's cells, with a random slot. Returns all its outputs for each cell
  // where the first is not zero.
  virtual std::vector<int32_t> observe_block(const Band& band, BatchWeights weights,
                                             Cells<const int32_t> values,
                                             Cells<const uint8_t> holes, int64_t number,
                                             uint32_t seed) const = 0;

  size_t row_count = 0;
  std::vector<int> inputs, outputs;  // the rows of the inputs that are read, and of each output
};

}  // namespace bpk
