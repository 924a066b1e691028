// An integer program that is ready to run on 32 lanes at a time.
#pragma once

#include <vector>

#include "block.hpp"

namespace bpk::BOUNDPACK_ISA {

constexpr int kRowVectors = kLanes / kWidth;
using LaneRow = Ints[kRowVectors];

// One thread's memory for a program: rows of lanes, of which the first are the inputs.
class Evaluator {
 public:
  Evaluator(size_t rows, const std::vector<int>& outputs)
      : rows_(memory_.zeros<LaneRow>(rows)), outputs_(outputs.data()) {}
  virtual ~Evaluator() = default;

  LaneRow& input(int number) { return rows_[number]; }
  const LaneRow& output(int number) const { return rows_[outputs_[number]]; }
  // Does all that does not need the late input; and then, any number of times, the rest.
  virtual void run_early() = 0;
  virtual void run_late() = 0;

 private:
  Scratch memory_;

 protected:
  LaneRow* const rows_;
  const int* const outputs_;
};

struct Runnable : Program {
  virtual std::unique_ptr<Evaluator> start() const = 0;

  void run_lanes(const int32_t* inputs, int64_t count, int32_t* outputs) const final;
  void decode_blocks(const Band& band, BatchWeights weights, const uint8_t* payload,
                     int64_t payload_bytes, const BlockRecord* index, const Index& start,
                     Holes holes, Quantiser quantiser, Cells<int32_t> out) const final;
  std::vector<uint16_t> encode_blocks(const Band& band, BatchWeights weights, ProgramStateRule rule,
                                      Cells<const int32_t> values, Holes holes, int64_t first,
                                      int64_t stop, BlockRecord* index) const final;
  std::vector<int32_t> observe_block(const Band& band, BatchWeights weights,
                                     Cells<const int32_t> values, Holes holes, int64_t number,
                                     uint32_t seed) const final;
};

INLINE Ints clamp(Ints a, int32_t least, int32_t most) {
  return min(max(a, splat(least)), splat(most));
}

// Doubles hold the quotient well enough that rounding cannot reach the next whole number.
INLINE Ints divide(Uints a, Uints b) {
  typedef double Wide __attribute__((vector_size(8 * kWidth)));
  auto widen = [](Uints x) { return __builtin_convertvector(Ints(x ^ 1u << 31), Wide) + 0x1p31; };
  return select(b <= 1, Ints(a),
                __builtin_convertvector(widen(a) / widen(max(b, Uints{} + 2)), Ints));
}

INLINE Ints gather(const int32_t* table, Ints indices) {
  alignas(32) uint32_t places[kWidth];
  store(places, indices);
  return look_up(table, from_memory(places));
}

}  // namespace bpk::BOUNDPACK_ISA
