// Vectors of 16-bit lanes, for sums of products that are taken two at a time.
#pragma once

#include <algorithm>

#include "lanes.hpp"

namespace bpk::BOUNDPACK_ISA {

constexpr int kShorts = 2 * kWidth;
typedef int16_t Shorts __attribute__((vector_size(2 * kShorts)));

// A word for each lane of a `Shorts`, in an order that only `narrowed` knows.
struct Widened {
  Ints low, high;
};

#ifdef __AVX2__

// Each word has a's lane as its low half, and b's as its high half.
INLINE Widened paired(Shorts a, Shorts b) {
  return {Ints(_mm256_unpacklo_epi16(__m256i(a), __m256i(b))),
          Ints(_mm256_unpackhi_epi16(__m256i(a), __m256i(b)))};
}

// It saturates.
INLINE Shorts narrowed(Widened it) {
  return Shorts(_mm256_packs_epi32(__m256i(it.low), __m256i(it.high)));
}

INLINE void interleave(Shorts even, Shorts odd, int16_t* to) {
  const Widened it = paired(even, odd);
  store(to, _mm256_permute2x128_si256(__m256i(it.low), __m256i(it.high), 0x20));
  store(to + kShorts, _mm256_permute2x128_si256(__m256i(it.low), __m256i(it.high), 0x31));
}

// round(a * b / 2^15)
INLINE Shorts scaled_by(Shorts a, Shorts b) {
  return Shorts(_mm256_mulhrs_epi16(__m256i(a), __m256i(b)));
}

#else

INLINE Widened paired(Shorts a, Shorts b) {
  return {Ints(shuffled<0, 8, 1, 9, 2, 10, 3, 11>(a, b)),
          Ints(shuffled<4, 12, 5, 13, 6, 14, 7, 15>(a, b))};
}

INLINE Shorts narrowed(Widened it) {
#if defined(__SSE2__)
  return Shorts(_mm_packs_epi32(__m128i(it.low), __m128i(it.high)));
#elif defined(__aarch64__)
  return Shorts(vqmovn_high_s32(vqmovn_s32(int32x4_t(it.low)), int32x4_t(it.high)));
#elif defined(__wasm_simd128__)
  return Shorts(wasm_i16x8_narrow_i32x4(it.low, it.high));
#else
  Shorts lanes;
  EACH(i, kShorts)
    lanes[i] = std::clamp((i < kWidth ? it.low : it.high)[i % kWidth], -32768, 32767);
  return lanes;
#endif
}

INLINE void interleave(Shorts even, Shorts odd, int16_t* to) { store(to, paired(even, odd)); }

INLINE Shorts scaled_by(Shorts a, Shorts b) {
#if defined(__SSE4_1__)
  return Shorts(_mm_mulhrs_epi16(__m128i(a), __m128i(b)));
#elif defined(__aarch64__)
  return Shorts(vqrdmulhq_s16(int16x8_t(a), int16x8_t(b)));
#elif defined(__wasm_simd128__)
  return Shorts(wasm_i16x8_q15mulr_sat(Ints(a), Ints(b)));
#else
  const Widened left = paired(Shorts{}, a), right = paired(Shorts{}, b);
  return narrowed({((left.low >> 16) * (right.low >> 16) + 0x4000) >> 15,
                   ((left.high >> 16) * (right.high >> 16) + 0x4000) >> 15});
#endif
}

#endif

#ifdef __aarch64__

INLINE void add_products(Widened& sums, Shorts a, Shorts b) {
  const auto x = int16x8_t(a), y = int16x8_t(b);
  sums = {Ints(vmlal_s16(int32x4_t(sums.low), vget_low_s16(x), vget_low_s16(y))),
          Ints(vmlal_high_s16(int32x4_t(sums.high), x, y))};
}

INLINE void add_weighted(Widened& sums, Shorts a, Shorts b, Ints weights) {
  add_products(sums, a, Shorts{} + Shorts(weights)[0]);
  add_products(sums, b, Shorts{} + Shorts(weights)[1]);
}

#else

INLINE void add_products(Widened& sums, Shorts a, Shorts b) {
  const Widened left = paired(a, a), right = paired(b, Shorts{});
  sums.low += multiply_pairs(left.low, right.low),
      sums.high += multiply_pairs(left.high, right.high);
}

// Each lane of `weights` has a's as its low half, and b's as its high half.
INLINE void add_weighted(Widened& sums, Shorts a, Shorts b, Ints weights) {
  const Widened both = paired(a, b);
  sums.low += multiply_pairs(both.low, weights), sums.high += multiply_pairs(both.high, weights);
}

#endif

INLINE Shorts shorts(int16_t value) { return Shorts{} + value; }
INLINE int32_t word_of(int32_t low, int32_t high) { return (low & 0xffff) | uint32_t(high) << 16; }

// The first `count` lanes, if that is fewer than all.
INLINE void store_at_most(int16_t* to, Shorts lanes, int64_t count) {
  if (count >= kShorts) return store(to, lanes);
  for (int i = 0; i < count; ++i) to[i] = lanes[i];
}

}  // namespace bpk::BOUNDPACK_ISA
