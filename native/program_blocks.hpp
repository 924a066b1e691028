// Blocks whose cells are coded by a program, not by tables. docs/model-format.md defines them.
#pragma once

#include "evaluator.hpp"
#include "wavefront.hpp"

namespace BOUNDPACK_ISA {

constexpr int kNeighbours = 16, kMemories = 4;
constexpr int kSlots = 1 << kProbabilityBits;
constexpr int32_t kMostDifference = (1 << 20) - 1, kMostMemory = 1 << 28;

// The program's inputs. An observer has one more, the residual itself.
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

struct ProgramBand {
  Band band;
  const Runnable& program;
  std::array<Tap, kNeighbours> neighbours;
  std::array<int32_t, 2> batch_weights;  // 64ths, of the errors one and two batches earlier
};

// What is done at each step of a walk through a block.
class Visitor {
 public:
  // The program's early stage has yet to run. Sets the coded lanes' values, unless they are known.
  virtual void visit(const LaneRow& coded, LaneRow& values) = 0;
  virtual void batch_done(int64_t, const int32_t* /* series */) {}

 protected:
  ~Visitor() = default;
};

// Gives the program its inputs, step by step.
class Walk {
 public:
  // `values` is absent when decoding. Origins count from the corner of it and of `holes`.
  Walk(const ProgramBand& band, Cells<const int32_t> values, Cells<const uint8_t> holes);

  void run(const Index& origin, const Index& extent, int32_t seed, Visitor& visitor);
  // The lanes of the mask take on the memory that the program has given.
  void remember(const LaneRow& mask);

  Evaluator& program() const { return *program_; }

 private:
  template <class Model>
  void run_batch(Model& model, int steps, bool first, int32_t* series, Visitor& visitor);
  template <class Model>
  void look_around(const Model& model);

  const ProgramBand& band_;
  const std::unique_ptr<Evaluator> program_;
  const Cells<const int32_t> values_;
  const Cells<const uint8_t> holes_;
  uint64_t used_ = 0;  // a bit for each input that the program reads
  LaneRow memory_[kMemories];
  LaneRow* earlier_ = nullptr;  // for each step, the errors one and two batches before
  Workspace workspace_;
  Scratch earlier_memory_;
};

// As decode_blocks.
void decode_program_blocks(const ProgramBand& band, const uint8_t* payload, int64_t payload_bytes,
                           const BlockRecord* index, const Index& start, Cells<const uint8_t> holes,
                           Quantiser quantiser, Cells<int32_t> out);

// A block gets the most states that take at most 1 / `share` of its bytes. But it gets enough that
// the GPU's kernel takes at most `most_trips` trips of its loops.
struct ProgramStateRule {
  int64_t share, most_trips;
};

std::vector<uint16_t> encode_program_blocks(const ProgramBand& band, ProgramStateRule rule,
                                            Cells<const int32_t> values, Cells<const uint8_t> holes,
                                            int64_t first, int64_t stop, BlockRecord* index);

// Runs the program on a block's cells, with a random slot. Returns all its outputs for each cell
// where the first is not zero.
std::vector<int32_t> observe_block(const ProgramBand& band, Cells<const int32_t> values,
                                   Cells<const uint8_t> holes, int64_t number, uint32_t seed);

}  // namespace BOUNDPACK_ISA
