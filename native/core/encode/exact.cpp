#include "encode/exact.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <stdexcept>

namespace bpk {
namespace {

constexpr int kLeastBit = -1074;  // of a double

}  // namespace

Exact::Exact(bool negative, Natural top, Natural bottom, int exponent) {
  if (top.is_zero()) return;
  const int zeros = top.trailing_zeros();
  negative_ = negative, exponent_ = exponent + zeros;
  top_ = zeros ? top >> zeros : std::move(top), bottom_ = std::move(bottom);
}

Exact::Exact(double value) {
  if (!std::isfinite(value)) throw std::logic_error("an exact number must be finite");
  int exponent;
  const auto mantissa = uint64_t(std::abs(std::frexp(value, &exponent)) * 0x1p53);
  if (!mantissa) return;
  const int zeros = __builtin_ctzll(mantissa);
  negative_ = value < 0, exponent_ = exponent - 53 + zeros, top_ = mantissa >> zeros;
}

Exact operator+(const Exact& a, const Exact& b) {
  if (!a || !b) return a ? a : b;
  const int exponent = std::min(a.exponent_, b.exponent_);
  const Natural first = a.top_ * b.bottom_ << (a.exponent_ - exponent);
  const Natural second = b.top_ * a.bottom_ << (b.exponent_ - exponent);
  const Natural bottom = a.bottom_ * b.bottom_;
  if (a.negative_ == b.negative_) return {a.negative_, first + second, bottom, exponent};
  if (first.compare(second) >= 0) return {a.negative_, first - second, bottom, exponent};
  return {b.negative_, second - first, bottom, exponent};
}

Exact operator*(const Exact& a, const Exact& b) {
  return {a.negative_ != b.negative_, a.top_ * b.top_, a.bottom_ * b.bottom_,
          a.exponent_ + b.exponent_};
}

Exact operator/(const Exact& a, const Exact& b) {
  if (!b) throw std::logic_error("an exact number was divided by zero");
  return {a.negative_ != b.negative_, a.top_ * b.bottom_, a.bottom_ * b.top_,
          a.exponent_ - b.exponent_};
}

int Exact::compare(const Exact& other) const {
  const Exact difference = *this - other;
  return difference.negative_ ? -1 : bool(difference);
}

Natural Exact::units(int exponent, bool& inexact) const {
  const int shift = exponent_ - exponent;
  const Natural moved = shift < 0 ? top_ >> -shift : top_ << shift;
  inexact = false;
  Natural whole = bottom_.is_one() ? moved : moved.divided(bottom_, inexact);
  inexact |= shift < 0 && !top_.is_zero();
  return whole;
}

Natural Exact::nearest_units(int exponent) const {
  bool inexact;
  const Natural halves = units(exponent - 1, inexact);
  const bool up = halves.low_word() & 1 && (inexact || halves.low_word() & 2);
  return (halves >> 1) + up;
}

bool Exact::is_integer() const {
  bool inexact;
  units(0, inexact);
  return !inexact;
}

Exact Exact::floor() const {
  bool inexact;
  const Natural whole = units(0, inexact);
  return {negative_, negative_ && inexact ? whole + 1 : whole, 1, 0};
}

Exact Exact::round() const { return {negative_, nearest_units(0), 1, 0}; }

int Exact::floor_log2() const {
  const int guess = top_.bit_length() - bottom_.bit_length();
  const bool less = (top_ << std::max(-guess, 0)).compare(bottom_ << std::max(guess, 0)) < 0;
  return exponent_ + guess - less;
}

double Exact::to_double() const {
  const int unit = std::max(floor_log2() - 52, kLeastBit);
  const double size = std::ldexp(double(nearest_units(unit).low_word()), unit);
  return negative_ ? -size : size;
}

double Exact::double_below() const {
  const int unit = std::max(floor_log2() - 52, kLeastBit);
  bool inexact;
  return std::min(std::ldexp(double(units(unit, inexact).low_word()), unit), DBL_MAX);
}

uint64_t Exact::to_uint64() const {
  bool inexact;
  const uint64_t size = units(0, inexact).low_word();
  return negative_ ? 0 - size : size;
}

Exact floor_to(const Exact& value, const Exact& unit) { return (value / unit).floor() * unit; }

Exact truncate(const Exact& value, int bits) {
  const int unit = value.floor_log2() + 1 - bits;
  return value.scaled(-unit).floor().scaled(unit);
}

}  // namespace bpk
