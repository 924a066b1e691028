// Arithmetic that gives the same result on every machine, for whatever decides bytes. It uses only
// integers and single IEEE operations.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

namespace bpk {

// That of frexp: 0 for zero, and otherwise one more than the floor of the magnitude's log2.
inline int binary_exponent(double value) {
  // frexp is a call, which takes longer than all the rest.
  uint64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  int exponent = int(bits >> 52 & 2047) - 1022;
  if (exponent == -1022 || exponent > 1024) std::frexp(value, &exponent);
  return exponent;
}

// Of a positive number, to about five decimals.
inline double rough_log2(double value) {
  uint64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  int exponent = int(bits >> 52) - 1022;
  double mantissa;
  bits = (bits << 12 >> 12) | uint64_t(1022) << 52;
  std::memcpy(&mantissa, &bits, sizeof bits);
  if (exponent <= -1022 || exponent > 1024) mantissa = std::frexp(value, &exponent);
  const double ratio = (mantissa - 0.7071067811865476) / (mantissa + 0.7071067811865476);
  const double square = ratio * ratio;
  return exponent - 0.5 + ratio * (2.885390082 + square * (0.961796694 + square * 0.589));
}

// One of `count` places below `total`, spread evenly but in step with no period; all, if they are
// few.
inline int64_t spread_place(int64_t number, int64_t count, int64_t total) {
  return total <= count ? number
                        : int64_t(uint32_t((number + 1) * 0x9E3779B9) * uint64_t(total) >> 32);
}
// Sorted.
std::vector<int64_t> spread_places(int64_t count, int64_t total);

// In linear time, and the quicker the fewer bytes of the keys vary.
void radix_sort(std::vector<uint64_t>& keys);

}  // namespace bpk
