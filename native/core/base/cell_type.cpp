#include "base/cell_type.hpp"

#include <cmath>
#include <cstring>

namespace bpk {

double CellType::to_double(uint64_t pattern) const {
  if (kind == 'u') return double(pattern);
  if (kind == 'i') return double(sign_extended(pattern));
  if (kind == 'b') return CellType{'f', 4}.to_double(pattern << 16);
  if (size == 2) {
    const int exponent = pattern >> 10 & 31, fraction = pattern & 1023;
    const double magnitude = exponent == 31 ? fraction ? NAN : INFINITY
                             : exponent     ? std::ldexp(fraction + 1024, exponent - 25)
                                            : std::ldexp(fraction, -24);
    return pattern & sign_bit() ? -magnitude : magnitude;
  }
  float single;
  double value;
  std::memcpy(&single, &pattern, 4), std::memcpy(&value, &pattern, 8);
  return size == 4 ? single : value;
}

uint64_t CellType::nearest_float(double value) const {
  const float single = float(value);
  if (size > 2) return load(size == 4 ? static_cast<const void*>(&single) : &value);
  const uint64_t sign = std::signbit(value) ? sign_bit() : 0;
  const double magnitude = std::abs(value);
  const int least = min_exponent(), bits = fraction_bits();
  if (!(magnitude < std::ldexp(1.0, 2 - least)))
    return sign | infinity() | uint64_t(std::isnan(value)) << (bits - 1);
  // A mantissa that rounds up to a power of two carries into the exponent.
  const int exponent = magnitude < std::ldexp(1.0, least) ? least : std::ilogb(magnitude);
  return sign | uint64_t(((exponent - least) << bits) +
                         int(std::rint(std::ldexp(magnitude, bits - exponent))));
}

}  // namespace bpk
