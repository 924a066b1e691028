#include "base/cell_type.hpp"

#include <cmath>
#include <cstring>

namespace bpk {

double CellType::to_double(uint64_t pattern) const {
  if (kind == 'u') return double(pattern);
  if (kind == 'i') return double(sign_extended(pattern));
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

}  // namespace bpk
