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

#else

INLINE Widened paired(Shorts a, Shorts b) {
  return {Ints(Shorts{a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]}),
          Ints(Shorts{a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]})};
}

INLINE Shorts narrowed(Widened it) {
#ifdef __SSE2__
  return Shorts(_mm_packs_epi32(__m128i(it.low), __m128i(it.high)));
#else
  Shorts lanes;
  EACH(i, kShorts)
    lanes[i] = std::clamp((i < kWidth ? it.low : it.high)[i % kWidth], -32768, 32767);
  return lanes;
#endif
}

INLINE void interleave(Shorts even, Shorts odd, int16_t* to) { store(to, paired(even, odd)); }

#endif

INLINE Shorts shorts(int16_t value) { return Shorts{} + value; }
INLINE int32_t word_of(int32_t low, int32_t high) { return (low & 0xffff) | uint32_t(high) << 16; }

// The first `count` lanes, if that is fewer than all.
INLINE void store_at_most(int16_t* to, Shorts lanes, int64_t count) {
  if (count >= kShorts) return store(to, lanes);
  for (int i = 0; i < count; ++i) to[i] = lanes[i];
}

}  // namespace bpk::BOUNDPACK_ISA
