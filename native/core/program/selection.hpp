// Picks the CPU machine's instructions for an unrolled program's nodes.
#pragma once

#include "program/unroll.hpp"

namespace bpk::ir {

// As kernels/simd/machine.cpp numbers them. A BOOL is a mask there: 0 or -1.
// clang-format off
enum class Code {
  kStop, kAdd, kSubtract, kSubtractFrom, kMultiply, kMultiplyShort, kMultiplyHigh,
  kUnsignedMultiplyHigh, kMultiplyFraction, kDivide, kAnd, kOr, kXor, kShiftLeft, kShiftRight,
  kUnsignedShiftRight, kMinimum, kUnsignedMinimum, kMaximum, kUnsignedMaximum, kClamp, kAbsolute,
  kNegate, kBitLength, kBitCount, kEqual, kLess, kUnsignedLess, kSelect,
  kShiftCount,  // modulo 32, which the shifts themselves take for granted
  kPair,        // two numbers in a word, the upper half first; both clamped to 16-bit bounds
  kLookup,
  kLookup8, kLookup32,  // at an index that is known to be below that
  kDot,                 // of some pairs, and as many pairs of weights
};
// clang-format on

constexpr Range kShort = {INT16_MIN, INT16_MAX};

// An instruction whose values have no rows yet. They are numbered as the nodes are, and onwards.
struct Operation {
  Code code;
  int value;
  std::vector<int> operands;
  int table = 0;
  std::vector<int> weights = {};
  Range bounds = kShort;
};

using Stage = std::vector<Operation>;

struct Selection {
  Stage early, late;  // before the late input is known, and after
  std::vector<int> outputs;
  int values;  // how many are numbered
};

// Inputs from number `lane_inputs` on are the same for all lanes. `late_input` is a lane's, or -1.
Selection select_instructions(const Unrolled& program, int lane_inputs, int late_input);

}  // namespace bpk::ir
