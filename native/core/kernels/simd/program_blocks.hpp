// Blocks whose cells are coded by a program, not by tables. docs/model-format.md defines them.
#pragma once

#include "evaluator.hpp"
#include "wavefront.hpp"

namespace bpk::BOUNDPACK_ISA {

using namespace program_words;

constexpr int kSlots = 1 << kProbabilityBits;
constexpr int32_t kMaxDifference = (1 << 20) - 1, kMaxMemory = 1 << 28;

struct ProgramBand {
  const Band& band;
  const Runnable& program;
  BatchWeights batch_weights;
  const Offset* neighbours = model_neighbours(band.layout()).data();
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

}  // namespace bpk::BOUNDPACK_ISA
