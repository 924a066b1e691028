#include "encode/number.hpp"

#include <algorithm>

#include "encode/arithmetic.hpp"

namespace bpk {
namespace {

uint64_t to_half(double value) {
  constexpr uint64_t kInfinity = 0x7c00, kQuiet = 0x200;
  const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  const double size = std::abs(value);
  if (!(size < 0x1p16)) return sign | kInfinity | (std::isnan(size) ? kQuiet : 0);
  // A mantissa that rounds up to a power of two carries into the exponent.
  const int exponent = size < 0x1p-14 ? -14 : binary_exponent(size) - 1;
  return sign | uint64_t(((exponent + 14) << 10) + int(std::rint(std::ldexp(size, 10 - exponent))));
}

}  // namespace

uint64_t to_pattern(Number value, CellType type) {
  if (!type.is_float()) return value.wrapped() & type.all_bits();
  const double wide = value.to_double();
  if (type.size == 2) return to_half(wide);
  const float single = float(wide);
  uint32_t four;
  uint64_t eight;
  std::memcpy(&four, &single, 4), std::memcpy(&eight, &wide, 8);
  return type.size == 4 ? four : eight;
}

Number lowest_of(CellType type) {
  if (type.is_float()) return -highest_of(type);
  return from_pattern(type.kind == 'i' ? type.sign_bit() : 0, type);
}

Number highest_of(CellType type) {
  if (type.is_float()) return from_pattern(type.infinity() - 1, type);
  return type.kind == 'i' ? type.sign_bit() - 1 : type.all_bits();
}

Exact spacing(Number magnitude, CellType type) {
  if (!type.is_float()) return 1;
  const int least = min_exponent(type);
  const int exponent = magnitude == 0 ? least : binary_exponent(magnitude.to_double()) - 1;
  return power_of_two(std::max(exponent, least) - type.fraction_bits());
}

}  // namespace bpk
