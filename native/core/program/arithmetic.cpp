// src/boundpack/ir/ranges.py has the same rules. They decide which programs a reader accepts.
#include "program/arithmetic.hpp"

#include "base/boxes.hpp"

namespace bpk::ir {
namespace {

// Sources have 32 bits, so only a product of two unsigned ones does not fit.
int64_t exact(Op op, int64_t a, int64_t b) {
  const uint64_t product = uint64_t(a) * uint64_t(b);
  switch (op) {
    case Op::kAdd:
      return a + b;
    case Op::kSubtract:
      return a - b;
    case Op::kMultiply:
      return capped_product(a, b);
    case Op::kMultiplyHigh:
      return a < 0 || b < 0 ? int64_t(product) >> 32 : int64_t(product >> 32);
    case Op::kMultiplyFraction:
      return (a * (b & 0xffff) + (1 << 14)) >> 15;
    case Op::kDivide:
      return a / std::max<int64_t>(b, 1);
    case Op::kAnd:
      return a & b;
    case Op::kOr:
      return a | b;
    case Op::kXor:
      return a ^ b;
    case Op::kShiftLeft:
      return a * (int64_t(1) << (b & 31));
    case Op::kShiftRight:
      return a >> (b & 31);
    case Op::kMinimum:
      return std::min(a, b);
    case Op::kMaximum:
      return std::max(a, b);
    case Op::kAbsolute:
      return std::max(a, -a);
    case Op::kBitLength:
      return bit_length(uint32_t(a));
    case Op::kBitCount:
      return __builtin_popcount(uint32_t(a));
    case Op::kEqual:
      return a == b;
    case Op::kLess:
      return a < b;
    default:  // a cast
      return a;
  }
}

// For an operation that is monotonic in each source while the other stands still.
Range corners(Op op, Range a, Range b) {
  const auto [low, high] = std::minmax({exact(op, a.low, b.low), exact(op, a.low, b.high),
                                        exact(op, a.high, b.low), exact(op, a.high, b.high)});
  return {low, high};
}

// All that has no more bits than the widest end.
Range any_bits(Range a, Range b) {
  const auto [low, high] = a | b;
  const int64_t size = int64_t(1) << bit_length(std::max<int64_t>({high, ~low, 0}));
  return {low < 0 ? -size : 0, size - 1};
}

Range bit_lengths(Range a) {
  return a.low < 0 ? Range{0, 32} : Range{bit_length(a.low), bit_length(a.high)};
}

}  // namespace

int64_t fold(Op op, Type type, int64_t a, int64_t b, int64_t c) {
  if (op == Op::kSelect) return a ? b : c;
  const uint32_t word = op == Op::kMultiply ? uint32_t(a) * uint32_t(b) : uint32_t(exact(op, a, b));
  return type == Type::kInt ? int64_t(int32_t(word)) : int64_t(word);
}

Range exact_range(Op op, Range a, Range b, Range c) {
  switch (op) {
    case Op::kMultiplyFraction:
      return corners(op, a, Range{0, 0xffff}.holds(b) ? b : Range{0, 0xffff});
    case Op::kAnd:
      if (a.low < 0 && b.low < 0) return any_bits(a, b);
      return {0, a.low < 0 ? b.high : b.low < 0 ? a.high : std::min(a.high, b.high)};
    case Op::kOr:
    case Op::kXor:
      return any_bits(a, b);
    case Op::kShiftLeft:
    case Op::kShiftRight:
      return corners(op, a, b.low >> 5 == b.high >> 5 ? b : Range{0, 31});
    case Op::kAbsolute:
      return {std::max<int64_t>({a.low, -a.high, 0}), std::max(a.high, -a.low)};
    case Op::kBitLength:
      return bit_lengths(a);
    case Op::kBitCount:
      return {0, bit_lengths(a).high};
    case Op::kEqual:
      return {0, a.low <= b.high && b.low <= a.high};
    case Op::kSelect:
      return a.low ? b : a.high ? b | c : c;
    case Op::kCast:
      return a;
    default:
      return corners(op, a, b);
  }
}

}  // namespace bpk::ir
