// Rational numbers, for the decisions that doubles would round, overflow or flush to zero.
#pragma once

#include <cstdint>
#include <type_traits>

#include "encode/natural.hpp"

namespace bpk {

// A quotient of odd numbers, times a power of two. It is never reduced, which suits short formulas.
// Doubles and integers convert to it by themselves: `Exact(a) * b / 3` rounds nowhere.
class Exact {
 public:
  Exact() = default;
  // It must be finite.
  Exact(double value);
  template <class Integer, class = std::enable_if_t<std::is_integral_v<Integer>>>
  Exact(Integer value)
      : Exact(value<Integer(1) && value, value> Integer(0) ? uint64_t(value) : 0 - uint64_t(value),
              1, 0) {}

  explicit operator bool() const { return !top_.is_zero(); }
  bool is_integer() const;

  Exact operator-() const { return {!negative_, top_, bottom_, exponent_}; }
  // Times 2^exponent.
  Exact scaled(int exponent) const { return {negative_, top_, bottom_, exponent_ + exponent}; }
  Exact abs() const { return {false, top_, bottom_, exponent_}; }

  Exact floor() const;
  // Ties go to the even integer.
  Exact round() const;
  // Of a positive number.
  int floor_log2() const;
  // The power of two that it is an odd multiple of.
  int lowest_bit() const { return exponent_; }

  // The nearest, or an infinity.
  double to_double() const;
  // The largest finite double that is no more than a number that is not negative.
  double double_below() const;
  // Rounded towards zero, modulo 2^64.
  uint64_t to_uint64() const;
  int64_t to_int64() const { return int64_t(to_uint64()); }

  friend Exact operator+(const Exact& a, const Exact& b);
  friend Exact operator*(const Exact& a, const Exact& b);
  friend Exact operator/(const Exact& a, const Exact& b);
  friend Exact operator-(const Exact& a, const Exact& b) { return a + -b; }
  friend bool operator==(const Exact& a, const Exact& b) { return a.compare(b) == 0; }
  friend bool operator!=(const Exact& a, const Exact& b) { return a.compare(b) != 0; }
  friend bool operator<(const Exact& a, const Exact& b) { return a.compare(b) < 0; }
  friend bool operator>(const Exact& a, const Exact& b) { return a.compare(b) > 0; }
  friend bool operator<=(const Exact& a, const Exact& b) { return a.compare(b) <= 0; }
  friend bool operator>=(const Exact& a, const Exact& b) { return a.compare(b) >= 0; }

 private:
  Exact(bool negative, Natural top, Natural bottom, int exponent);

  int compare(const Exact& other) const;
  // The magnitude in units of 2^exponent, rounded down.
  Natural units(int exponent, bool& inexact) const;
  Natural nearest_units(int exponent) const;

  bool negative_ = false;
  int exponent_ = 0;
  Natural top_ = 0, bottom_ = 1;
};

inline Exact power_of_two(int exponent) { return Exact(1).scaled(exponent); }
// The largest multiple of a positive unit that is no more than the value.
Exact floor_to(const Exact& value, const Exact& unit);
// A positive value, rounded down to so many significant bits.
Exact truncate(const Exact& value, int bits);

}  // namespace bpk
