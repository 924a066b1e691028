// The lane-vector type that every kernel is written over, and the few operations that
// compilers lower badly from vector extensions.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __AVX2__
#include <immintrin.h>
#endif

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the kernels assume a little-endian host");

#define INLINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

namespace BOUNDPACK_ISA {

#ifdef __AVX2__
constexpr int kWidth = 8;
#else
constexpr int kWidth = 4;
#endif

// Comparisons give all ones or all zeros in each lane; such a vector is called a mask.
typedef int32_t Ints __attribute__((vector_size(4 * kWidth)));
typedef uint32_t Uints __attribute__((vector_size(4 * kWidth)));
typedef float Floats __attribute__((vector_size(4 * kWidth)));
// Always four, so that sums are taken in one order on every instruction set.
typedef double Doubles __attribute__((vector_size(32)));

template <class Vector = Ints>
INLINE Vector load(const void* from) {
  Vector lanes;
  std::memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

template <class Vector>
INLINE void store(void* to, Vector lanes) {
  std::memcpy(to, &lanes, sizeof lanes);
}

INLINE Ints splat(int32_t value) { return Ints{} + value; }
INLINE Ints min(Ints a, Ints b) { return a < b ? a : b; }
INLINE Ints max(Ints a, Ints b) { return a > b ? a : b; }
INLINE Ints abs(Ints a) { return a < 0 ? -a : a; }
INLINE Ints negate_where(Ints mask, Ints a) { return (a ^ mask) - mask; }
INLINE Ints low_bits(Ints a, Ints count) { return a & ~Ints(~Uints{} << Uints(count)); }
INLINE Ints float_bits(Ints a) { return Ints(__builtin_convertvector(a, Floats)); }
INLINE double total(Doubles sums) { return (sums[0] + sums[1]) + (sums[2] + sums[3]); }

#ifdef __AVX2__

// Byte shuffles and lane permutations, by mask, that move 16-bit words to and from lanes.
struct WordShuffles {
  alignas(32) int8_t spread[256][32]{};
  alignas(32) int32_t pack[256][8]{};

  constexpr WordShuffles() {
    for (int mask = 0; mask < 256; ++mask) {
      int word = 0;
      for (int lane = 0; lane < 8; ++lane) {
        const bool set = mask >> lane & 1;
        for (int byte = 0; byte < 4; ++byte)
          spread[mask][4 * lane + byte] = int8_t(set && byte < 2 ? 2 * word + byte : -1);
        if (set) pack[mask][8 - __builtin_popcount(mask) + word++] = lane;
      }
    }
  }
};
inline constexpr WordShuffles kWordShuffles;

INLINE int mask_bits(Ints mask) { return _mm256_movemask_ps(__m256(mask)); }
INLINE bool any(Ints mask) { return mask_bits(mask) != 0; }

INLINE Ints select(Ints mask, Ints yes, Ints no) {
  return Ints(_mm256_blendv_ps(__m256(no), __m256(yes), __m256(mask)));
}

INLINE Ints gather(const int32_t* table, Ints index) {
  return Ints(_mm256_i32gather_epi32(table, __m256i(index), 4));
}

// The next words, one for each masked lane in order. Reads up to kWidth words.
INLINE Ints take_words(Ints mask, const uint16_t*& next) {
  const int bits = mask_bits(mask);
  const __m256i words = _mm256_broadcastsi128_si256(load<__m128i>(next));
  next += __builtin_popcount(bits);
  return Ints(_mm256_shuffle_epi8(words, load<__m256i>(kWordShuffles.spread[bits])));
}

// Puts the masked lanes' low words, in order, before `next`. Writes up to kWidth words.
INLINE void prepend_words(Ints mask, Ints lanes, uint16_t*& next) {
  const int bits = mask_bits(mask);
  const __m256i packed =
      _mm256_permutevar8x32_epi32(__m256i(lanes & 0xffff), load<__m256i>(kWordShuffles.pack[bits]));
  store(next - 8,
        _mm_packus_epi32(_mm256_castsi256_si128(packed), _mm256_extracti128_si256(packed, 1)));
  next -= __builtin_popcount(bits);
}

// Transposes a square of kWidth rows.
INLINE void transpose(const int32_t* from, int from_stride, int32_t* to, int to_stride) {
  for (int half = 0; half < 8; half += 4) {
    __m256i rows[4];
    for (int row = 0; row < 4; ++row)
      rows[row] = _mm256_set_m128i(load<__m128i>(from + (row + 4) * from_stride + half),
                                   load<__m128i>(from + row * from_stride + half));
    const __m256i low01 = _mm256_unpacklo_epi32(rows[0], rows[1]);
    const __m256i low23 = _mm256_unpacklo_epi32(rows[2], rows[3]);
    const __m256i high01 = _mm256_unpackhi_epi32(rows[0], rows[1]);
    const __m256i high23 = _mm256_unpackhi_epi32(rows[2], rows[3]);
    store(to + (half + 0) * to_stride, _mm256_unpacklo_epi64(low01, low23));
    store(to + (half + 1) * to_stride, _mm256_unpackhi_epi64(low01, low23));
    store(to + (half + 2) * to_stride, _mm256_unpacklo_epi64(high01, high23));
    store(to + (half + 3) * to_stride, _mm256_unpackhi_epi64(high01, high23));
  }
}

#else

INLINE bool any(Ints mask) { return (mask[0] | mask[1] | mask[2] | mask[3]) < 0; }
INLINE Ints select(Ints mask, Ints yes, Ints no) { return (yes & mask) | (no & ~mask); }

INLINE Ints gather(const int32_t* table, Ints index) {
  return Ints{table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
}

INLINE Ints take_words(Ints mask, const uint16_t*& next) {
  Ints words{};
  for (int lane = 0; lane < kWidth; ++lane) {
    words[lane] = *next;
    next -= mask[lane];
  }
  return words & mask;
}

INLINE void prepend_words(Ints mask, Ints lanes, uint16_t*& next) {
  for (int lane = kWidth - 1; lane >= 0; --lane) {
    next[-1] = uint16_t(lanes[lane]);
    next += mask[lane];
  }
}

INLINE void transpose(const int32_t* from, int from_stride, int32_t* to, int to_stride) {
  for (int row = 0; row < kWidth; ++row)
    for (int column = 0; column < kWidth; ++column)
      to[column * to_stride + row] = from[row * from_stride + column];
}

#endif

}  // namespace BOUNDPACK_ISA
