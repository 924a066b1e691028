// The grid that maps a part's integers to its values.
#pragma once

#include <array>

#include "base/bytes.hpp"
#include "base/cell_type.hpp"

namespace bpk {

constexpr int64_t kExactLimit = int64_t(1) << 53;  // a linear grid's multiples stay below this
constexpr int kMinExponent = -1074, kMaxExponent = 970;
constexpr int64_t kMaxNarrow = INT32_MAX;  // the last point that one word can number
constexpr int kMaxSubstitutes = 128;

// Point n, from 0 to `last`, is origin + n * step. On a linear grid that is multiplied by
// 2^exponent and rounded to the type. Otherwise it is a bit pattern: a float's magnitude, or a
// 64-bit integer. The result is clamped to the range from `lowest` to `highest`, and then kept
// values are replaced. Values are given as bit patterns.
struct Grid : CellType {
  bool linear = true;
  uint64_t origin = 0, step = 1;  // two's complement
  int exponent = 0;
  uint64_t last = 0;
  int low_bits = 0;  // of n, kept in a second word
  uint64_t lowest = 0, highest = 0;
  std::vector<std::array<uint64_t, 2>> substitutes{};  // from, to
  int32_t correction = 0;                              // points per unit of correction

  bool has_signs() const { return !linear && is_float(); }
  // How many integers a cell has: n or its high bits, then its low bits, then the sign.
  int words() const { return 1 + (low_bits > 0) + has_signs(); }
  // Whether a linear grid is within the format's limits.
  bool is_exact() const;

  void write(Writer& writer) const;
  static Grid read(Reader& reader, CellType type);
};

}  // namespace bpk
