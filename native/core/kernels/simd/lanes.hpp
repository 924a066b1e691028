// The lane-vector type that every kernel is written over, and the few operations that
// compilers lower badly from vector extensions.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <immintrin.h>
#endif

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the kernels assume a little-endian host");

#define INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
// A loop that is always unrolled, so that arrays of vectors can stay in registers.
#define EACH(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < (count); ++i)
// And one that never is, where the code would outgrow the cache of decoded instructions.
#define ROLLED(i, first, stop) _Pragma("GCC unroll 1") for (int i = (first); i < (stop); ++i)

namespace bpk::BOUNDPACK_ISA {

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
template <class Lanes>
INLINE Lanes min(Lanes a, Lanes b) {
  return a < b ? a : b;
}
template <class Lanes>
INLINE Lanes max(Lanes a, Lanes b) {
  return a > b ? a : b;
}
template <class Lanes>
INLINE Lanes abs(Lanes a) {
  return a < 0 ? -a : a;
}
template <class Lanes>
INLINE Lanes negate_where(Lanes mask, Lanes a) {
  return (a ^ mask) - mask;
}
INLINE Ints low_bits(Ints a, Ints count) { return a & ~Ints(~Uints{} << Uints(count)); }
INLINE Ints float_bits(Ints a) { return Ints(__builtin_convertvector(a, Floats)); }
INLINE Doubles magnitude(Doubles lanes) {
  typedef int64_t Patterns __attribute__((vector_size(sizeof(Doubles))));
  return Doubles(Patterns(lanes) & INT64_MAX);
}

INLINE double total(Doubles sums) { return (sums[0] + sums[1]) + (sums[2] + sums[3]); }

// Calls vector(i) for places that cover `count`, the last one overlapping; or, if `count` is less
// than a vector, scalar(i) for each.
template <class Vector, class Scalar>
INLINE void cover_run(int64_t count, Vector vector, Scalar scalar) {
  if (count < kWidth) {
    for (int64_t i = 0; i < count; ++i) scalar(i);
    return;
  }
  for (int64_t i = 0; i < count - kWidth; i += kWidth) vector(i);
  vector(count - kWidth);
}

// The cell need not exist.
template <class T>
INLINE void prefetch_for_writing(T* cells, int64_t place) {
  __builtin_prefetch(
      reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(cells) + place * sizeof(T)), 1);
}

// For rows too short to be worth a call to memcpy.
INLINE void copy_run(const int32_t* from, int64_t count, int32_t* to) {
  cover_run(
      count, [=](int64_t i) { store(to + i, load(from + i)); },
      [=](int64_t i) { to[i] = from[i]; });
}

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
INLINE bool nonzero(Ints lanes) { return !_mm256_testz_si256(__m256i(lanes), __m256i(lanes)); }

INLINE Ints select(Ints mask, Ints yes, Ints no) {
  return Ints(_mm256_blendv_ps(__m256(no), __m256(yes), __m256(mask)));
}

// A bit for each lane that is not below the limit, NaN included.
INLINE int not_below(Doubles lanes, double limit) {
  return _mm256_movemask_pd(_mm256_cmp_pd(lanes, _mm256_set1_pd(limit), _CMP_NLT_UQ));
}

// round(a * b / 2^15), for numbers from 0 to 2^15 - 1.
INLINE Ints rounded_product(Ints a, int32_t b) {
  return Ints(_mm256_mulhrs_epi16(__m256i(a), __m256i(splat(b))));
}

// Each word is two signed halves: the sum of the two products.
INLINE Ints multiply_pairs(Ints a, Ints b) {
  return Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

INLINE Ints multiply_high(Ints a, Ints b) {
  const __m256i x = __m256i(a), y = __m256i(b), even = _mm256_mul_epi32(x, y);
  const __m256i odd =
      _mm256_mul_epi32(_mm256_shuffle_epi32(x, 0xf5), _mm256_shuffle_epi32(y, 0xf5));
  return Ints(_mm256_blend_epi32(_mm256_shuffle_epi32(even, 0xf5), odd, 0xaa));
}

// Two numbers as the halves of a word, each within bounds that are given twice in a word.
INLINE Ints clamped_pair(Ints low, Ints high, int32_t least, int32_t most) {
  const Ints order = {0x09080100, 0x0b0a0302, 0x0d0c0504, 0x0f0e0706,
                      0x09080100, 0x0b0a0302, 0x0d0c0504, 0x0f0e0706};
  const __m256i both =
      _mm256_shuffle_epi8(_mm256_packs_epi32(__m256i(low), __m256i(high)), __m256i(order));
  return Ints(
      _mm256_min_epi16(_mm256_max_epi16(both, __m256i(splat(least))), __m256i(splat(most))));
}

// From a table of 8, 16 or 32 entries, whose length the indices are taken modulo.
template <int kLength>
INLINE Ints pick(const int32_t* table, Ints indices) {
  if constexpr (kLength == 8)
    return Ints(_mm256_permutevar8x32_epi32(load<__m256i>(table), __m256i(indices)));
  else
    return select(indices << (kLength == 16 ? 28 : 27),
                  pick<kLength / 2>(table + kLength / 2, indices),
                  pick<kLength / 2>(table, indices));
}

INLINE Ints load_halves(const uint16_t* from) {
  return Ints(_mm256_cvtepu16_epi32(load<__m128i>(from)));
}

// Plain loads: as fast as the gather instruction where that is fast, and never slow.
template <class Place>
INLINE Ints look_up(const int32_t* table, const Place* places) {
  auto two = [&](int i) {
    return _mm256_blend_epi32(_mm256_set1_epi32(table[places[i]]),
                              _mm256_set1_epi32(table[places[i + 1]]), 0xaa);
  };
  return Ints(_mm256_blend_epi32(_mm256_blend_epi32(two(0), two(2), 0xcc),
                                 _mm256_blend_epi32(two(4), two(6), 0xcc), 0xf0));
}

INLINE void interleave(Ints even, Ints odd, int32_t* to) {
  const __m256i low = _mm256_unpacklo_epi32(__m256i(even), __m256i(odd));
  const __m256i high = _mm256_unpackhi_epi32(__m256i(even), __m256i(odd));
  store(to, _mm256_permute2x128_si256(low, high, 0x20));
  store(to + 8, _mm256_permute2x128_si256(low, high, 0x31));
}

// Every other value, from the first or the second on.
template <int kOdd>
INLINE Ints deinterleave(const int32_t* from) {
  const __m256 mixed =
      _mm256_shuffle_ps(load<__m256>(from), load<__m256>(from + 8), kOdd ? 0xdd : 0x88);
  return Ints(_mm256_permute4x64_epi64(__m256i(mixed), 0xd8));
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
INLINE bool nonzero(Ints lanes) { return (lanes[0] | lanes[1] | lanes[2] | lanes[3]) != 0; }
INLINE Ints select(Ints mask, Ints yes, Ints no) { return (yes & mask) | (no & ~mask); }

INLINE int not_below(Doubles lanes, double limit) {
  return int(!(lanes[0] < limit)) | !(lanes[1] < limit) << 1 | !(lanes[2] < limit) << 2 |
         !(lanes[3] < limit) << 3;
}

INLINE Ints rounded_product(Ints a, int32_t b) { return (a * b + 0x4000) >> 15; }

INLINE Ints multiply_pairs(Ints a, Ints b) {
#ifdef __SSE2__
  return Ints(_mm_madd_epi16(__m128i(a), __m128i(b)));
#else
  return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

INLINE Ints multiply_high(Ints a, Ints b) {
  EACH(lane, kWidth) a[lane] = int32_t(int64_t(a[lane]) * b[lane] >> 32);
  return a;
}

INLINE Ints clamped_pair(Ints low, Ints high, int32_t least, int32_t most) {
  auto within = [=](Ints a) { return min(max(a, splat(least >> 16)), splat(most >> 16)); };
  return (within(low) & 0xffff) | Ints(Uints(within(high)) << 16);
}

template <int kLength>
INLINE Ints pick(const int32_t* table, Ints indices) {
  EACH(lane, kWidth) indices[lane] = table[indices[lane] & (kLength - 1)];
  return indices;
}

INLINE Ints load_halves(const uint16_t* from) { return Ints{from[0], from[1], from[2], from[3]}; }

template <class Place>
INLINE Ints look_up(const int32_t* table, const Place* places) {
  return Ints{table[places[0]], table[places[1]], table[places[2]], table[places[3]]};
}

INLINE void interleave(Ints even, Ints odd, int32_t* to) {
  store(to, Ints{even[0], odd[0], even[1], odd[1]});
  store(to + 4, Ints{even[2], odd[2], even[3], odd[3]});
}

template <int kOdd>
INLINE Ints deinterleave(const int32_t* from) {
  return Ints{from[kOdd], from[2 + kOdd], from[4 + kOdd], from[6 + kOdd]};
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

// Makes the compiler work the value out here.
INLINE void keep_in_register([[maybe_unused]] Ints& lanes) {
#ifdef __AVX2__
  asm volatile("" : "+x"(lanes));
#endif
}

// Hides what was just stored there, or the compiler would extract it lane by lane, which is slower.
INLINE const uint32_t* from_memory(uint32_t* lanes) {
  asm("" : "+m"(*reinterpret_cast<uint32_t (*)[kWidth]>(lanes)));
  return lanes;
}

}  // namespace bpk::BOUNDPACK_ISA
