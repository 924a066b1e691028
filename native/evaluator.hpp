// An integer program that is ready to run on 32 lanes at a time.
#pragma once

#include <vector>

#include "block.hpp"

namespace BOUNDPACK_ISA {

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

struct Runnable {
  virtual ~Runnable() = default;
  virtual std::unique_ptr<Evaluator> start() const = 0;

  size_t row_count = 0;
  std::vector<int> inputs, outputs;  // the rows of the inputs that are read, and of each output
};

// Each of the inputs and outputs is a row of `count` words.
inline void run_lanes(const Runnable& program, const int32_t* inputs, int64_t count,
                      int32_t* outputs) {
  const auto evaluator = program.start();
  for (int64_t first = 0; first < count; first += kLanes) {
    const size_t size = 4 * std::min<int64_t>(kLanes, count - first);
    for (int input : program.inputs)
      std::memcpy(evaluator->input(input), inputs + input * count + first, size);
    evaluator->run_early();
    evaluator->run_late();
    for (size_t output = 0; output < program.outputs.size(); ++output)
      std::memcpy(outputs + output * count + first, evaluator->output(int(output)), size);
  }
}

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

}  // namespace BOUNDPACK_ISA
