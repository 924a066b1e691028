#include "encode/number.hpp"

#include <algorithm>

#include "encode/arithmetic.hpp"

namespace bpk {

uint64_t to_pattern(Number value, CellType type) {
  return type.is_float() ? type.nearest_float(value.to_double())
                         : value.wrapped() & type.all_bits();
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
  const int least = type.min_exponent();
  const int exponent = magnitude == 0 ? least : binary_exponent(magnitude.to_double()) - 1;
  return power_of_two(std::max(exponent, least) - type.fraction_bits());
}

}  // namespace bpk
