// The types of cells.
#pragma once

#include <cstdint>

#include "boundpack.h"

namespace bpk {

// As the kernels see it: bool is an unsigned byte. Values are passed as their bit patterns.
struct CellType {
  char kind;  // 'f', 'i' or 'u'
  int size;

  static CellType of(bpk_dtype dtype) {
    return {"fffiiiiuuuuu"[dtype], "248124812481"[dtype] - '0'};
  }

  bool is_float() const { return kind == 'f'; }
  uint64_t sign_bit() const { return uint64_t(1) << (8 * size - 1); }
  uint64_t all_bits() const { return sign_bit() * 2 - 1; }
  int fraction_bits() const { return size == 2 ? 10 : size == 4 ? 23 : 52; }
  uint64_t infinity() const { return (sign_bit() - 1) >> fraction_bits() << fraction_bits(); }
  bool is_finite(uint64_t pattern) const {
    return !is_float() || (pattern & ~sign_bit()) < infinity();
  }
  // Of a signed integer.
  int64_t sign_extended(uint64_t pattern) const {
    return int64_t((pattern ^ sign_bit()) - sign_bit());
  }
  // A number that rises with the value, and is the same for both zeros.
  uint64_t order(uint64_t pattern) const {
    if (kind == 'u') return pattern;
    if (kind == 'i') return pattern ^ sign_bit();
    return pattern & sign_bit() ? sign_bit() - (pattern ^ sign_bit()) : sign_bit() + pattern;
  }
  // Exact, but for 64-bit integers beyond 2^53.
  double to_double(uint64_t pattern) const;
};

}  // namespace bpk
