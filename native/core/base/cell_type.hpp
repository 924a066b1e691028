// The types of cells.
#pragma once

#include <cstdint>
#include <cstring>

#include "boundpack.h"

namespace bpk {

inline bool is_complex(bpk_dtype dtype) {
  return dtype == BPK_COMPLEX64 || dtype == BPK_COMPLEX128;
}
inline bool is_time(bpk_dtype dtype) { return dtype >= BPK_DATETIME64; }

// As the kernels see it: bool is an unsigned byte, a time is an integer, and a complex number is
// two cells. Values are passed as their bit patterns.
struct CellType {
  char kind;  // 'f', 'i', 'u', or 'b' for bfloat16
  int size;

  static CellType of(bpk_dtype dtype) {
    return {"fffiiiiuuuuubffii"[dtype], "24812481248124888"[dtype] - '0'};
  }

  bool is_float() const { return kind == 'f' || kind == 'b'; }
  uint64_t sign_bit() const { return uint64_t(1) << (8 * size - 1); }
  uint64_t all_bits() const { return sign_bit() * 2 - 1; }
  int fraction_bits() const { return kind == 'b' ? 7 : size == 2 ? 10 : size == 4 ? 23 : 52; }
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
  // Its inverse.
  uint64_t at_order(uint64_t order) const {
    if (kind == 'u') return order;
    return is_float() && order < sign_bit() ? (sign_bit() - order) | sign_bit()
                                            : order ^ sign_bit();
  }
  // Exact, but for 64-bit integers beyond 2^53.
  double to_double(uint64_t pattern) const;
  // Of a float type: the nearest value, ties to even.
  uint64_t nearest_float(double value) const;
  // Of a float type's smallest normal value.
  int min_exponent() const { return 2 - (1 << (8 * size - fraction_bits() - 2)); }

  uint64_t load(const void* cell) const {
    uint64_t pattern = 0;
    size == 4   ? std::memcpy(&pattern, cell, 4)
    : size == 8 ? std::memcpy(&pattern, cell, 8)
    : size == 2 ? std::memcpy(&pattern, cell, 2)
                : std::memcpy(&pattern, cell, 1);
    return pattern;
  }
  void store(void* cell, uint64_t pattern) const {
    size == 4   ? std::memcpy(cell, &pattern, 4)
    : size == 8 ? std::memcpy(cell, &pattern, 8)
    : size == 2 ? std::memcpy(cell, &pattern, 2)
                : std::memcpy(cell, &pattern, 1);
  }
};

constexpr CellType kDouble{'f', 8};

inline int item_size(bpk_dtype dtype) { return CellType::of(dtype).size << is_complex(dtype); }

}  // namespace bpk
