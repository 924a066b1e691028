// What compilers lower badly from vector extensions, for eight lanes. lanes.hpp includes it.
#pragma once

namespace bpk::BOUNDPACK_ISA {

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

INLINE Uints shifted_left(Uints a, Ints counts) { return a << Uints(counts); }
INLINE Uints shifted_right(Uints a, Ints counts) { return a >> Uints(counts); }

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

}  // namespace bpk::BOUNDPACK_ISA
