// The value of a cell of any type, and its bit pattern.
#pragma once

#include <cmath>
#include <cstring>
#include <type_traits>

#include "base/cell_type.hpp"
#include "encode/exact.hpp"

namespace bpk {

// A double, or an integer of up to 64 bits and a sign. Comparisons are exact across the two.
class Number {
 public:
  Number() = default;
  Number(double value) : nearest_(value), integer_(false) {}
  template <class Integer, class = std::enable_if_t<std::is_integral_v<Integer>>>
  Number(Integer value) : nearest_(double(value)) {
    if (std::abs(nearest_) >= 0x1p53) rest_ = float(int64_t(uint64_t(value) - wrapped()));
  }

  double to_double() const { return nearest_; }
  Exact exact() const { return rest_ ? Exact(nearest_) + double(rest_) : Exact(nearest_); }
  // Rounded towards zero, modulo 2^64. It must lie within 2^64 of zero.
  uint64_t wrapped() const {
    const double size = std::abs(nearest_);
    const uint64_t bits = size < 0x1p64 ? uint64_t(size) : 0;
    return (nearest_ < 0 ? 0 - bits : bits) + uint64_t(int64_t(rest_));
  }

  // Times a power of two, or its negative.
  Number scaled(double factor) const {
    Number it = *this;
    it.nearest_ *= factor, it.rest_ *= float(factor);
    return it;
  }
  Number operator-() const { return scaled(-1); }
  Number abs() const { return nearest_ < 0 ? -*this : *this; }

  // Exact for two integers of one type. Otherwise it is a difference of doubles.
  friend Number operator-(Number a, Number b) {
    if (!a.integer_ || !b.integer_) return a.nearest_ - b.nearest_;
    return a < b ? -Number(b.wrapped() - a.wrapped()) : Number(a.wrapped() - b.wrapped());
  }
  friend bool operator==(Number a, Number b) {
    return a.nearest_ == b.nearest_ && a.rest_ == b.rest_;
  }
  friend bool operator<(Number a, Number b) {
    return a.nearest_ < b.nearest_ || (a.nearest_ == b.nearest_ && a.rest_ < b.rest_);
  }
  friend bool operator!=(Number a, Number b) { return !(a == b); }
  friend bool operator>(Number a, Number b) { return b < a; }
  friend bool operator<=(Number a, Number b) { return a < b || a == b; }
  friend bool operator>=(Number a, Number b) { return b <= a; }

 private:
  double nearest_ = 0;
  float rest_ = 0;  // what a long integer has beyond that
  bool integer_ = true;
};

inline Number from_pattern(uint64_t pattern, CellType type) {
  if (type.kind == 'u') return pattern;
  if (type.kind == 'i') return type.sign_extended(pattern);
  if (type.size == 2) return type.to_double(pattern);
  const uint32_t half = uint32_t(pattern);
  float single;
  double value;
  std::memcpy(&single, &half, 4), std::memcpy(&value, &pattern, 8);
  return type.size == 4 ? double(single) : value;
}

// Rounded to the nearest float, or towards zero for an integer type, which must hold it.
uint64_t to_pattern(Number value, CellType type);
// The same, with plus zero for minus zero.
inline uint64_t plain_pattern(Number value, CellType type) {
  return value == 0 ? 0 : to_pattern(value, type);
}
inline Number rounded_to(Number value, CellType type) {
  return from_pattern(to_pattern(value, type), type);
}

// The ends of a type's finite values.
Number lowest_of(CellType type);
Number highest_of(CellType type);
// The distance between a type's values at this magnitude.
Exact spacing(Number magnitude, CellType type);

}  // namespace bpk
