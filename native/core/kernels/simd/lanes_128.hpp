// The operations of lanes_avx2.hpp for four lanes: with SSE, NEON, WebAssembly or plain C++.
#pragma once

namespace bpk::BOUNDPACK_ISA {

INLINE int mask_bits(Ints mask) {
#if defined(__SSE2__)
  return _mm_movemask_ps(__m128(mask));
#elif defined(__aarch64__)
  return vaddvq_s32(int32x4_t(mask & Ints{1, 2, 4, 8}));
#elif defined(__wasm_simd128__)
  return wasm_i32x4_bitmask(mask);
#else
  return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
#endif
}

INLINE bool nonzero(Ints lanes) {
#if defined(__SSE4_1__)
  return !_mm_testz_si128(__m128i(lanes), __m128i(lanes));
#elif defined(__aarch64__)
  return vgetq_lane_u64(uint64x2_t(vpmaxq_u32(uint32x4_t(lanes), uint32x4_t(lanes))), 0);
#elif defined(__wasm_simd128__)
  return wasm_v128_any_true(lanes);
#else
  return mask_bits(lanes != 0);
#endif
}

INLINE bool any(Ints mask) {
#if defined(__aarch64__) || defined(__wasm_simd128__)
  return nonzero(mask);
#else
  return mask_bits(mask);
#endif
}

INLINE Ints select(Ints mask, Ints yes, Ints no) {
#ifdef __SSE4_1__
  return Ints(_mm_blendv_ps(__m128(no), __m128(yes), __m128(mask)));
#else
  return (yes & mask) | (no & ~mask);
#endif
}

#ifdef __SSE4_1__

// It has no shifts by the lane, so they multiply.
INLINE __m128i powers_of_two(Ints exponents) {
  return _mm_cvttps_epi32(__m128((exponents + 127) << 23));
}
INLINE Uints shifted_left(Uints a, Ints counts) { return a * Uints(powers_of_two(counts)); }
INLINE Uints shifted_right(Uints a, Ints counts) {
  const __m128i x = __m128i(a), y = powers_of_two(31 - counts);
  const __m128i odd = _mm_mul_epu32(_mm_srli_epi64(x, 32), _mm_srli_epi64(y, 32));
  return Uints(
      _mm_blend_epi16(_mm_srli_epi64(_mm_mul_epu32(x, y), 31), _mm_slli_epi64(odd, 1), 0xcc));
}

#else

INLINE Uints shifted_left(Uints a, Ints counts) { return a << Uints(counts); }
INLINE Uints shifted_right(Uints a, Ints counts) { return a >> Uints(counts); }

#endif

INLINE int not_below(Doubles lanes, double limit) {
#ifdef __SSE2__
  const __m128d most = _mm_set1_pd(limit);
  return _mm_movemask_pd(_mm_cmpnlt_pd(__m128d{lanes[0], lanes[1]}, most)) |
         _mm_movemask_pd(_mm_cmpnlt_pd(__m128d{lanes[2], lanes[3]}, most)) << 2;
#else
  return int(!(lanes[0] < limit)) | !(lanes[1] < limit) << 1 | !(lanes[2] < limit) << 2 |
         !(lanes[3] < limit) << 3;
#endif
}

INLINE Ints rounded_product(Ints a, int32_t b) {
#if defined(__SSE4_1__)
  return Ints(_mm_mulhrs_epi16(__m128i(a), __m128i(splat(b))));
#elif defined(__aarch64__)
  return Ints(vqrdmulhq_s16(int16x8_t(a), int16x8_t(splat(b))));
#elif defined(__wasm_simd128__)
  return wasm_i16x8_q15mulr_sat(a, splat(b));
#else
  return (a * b + 0x4000) >> 15;
#endif
}

INLINE Ints multiply_pairs(Ints a, Ints b) {
#if defined(__SSE2__)
  return Ints(_mm_madd_epi16(__m128i(a), __m128i(b)));
#elif defined(__aarch64__)
  const auto x = int16x8_t(a), y = int16x8_t(b);
  return Ints(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
#elif defined(__wasm_simd128__)
  return wasm_i32x4_dot_i16x8(a, b);
#else
  return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

INLINE Ints multiply_high(Ints a, Ints b) {
#if defined(__SSE4_1__)
  const __m128i x = __m128i(a), y = __m128i(b);
  const __m128i odd = _mm_mul_epi32(_mm_srli_epi64(x, 32), _mm_srli_epi64(y, 32));
  return shuffled<1, 5, 3, 7>(Ints(_mm_mul_epi32(x, y)), Ints(odd));
#elif defined(__aarch64__)
  const auto x = int32x4_t(a), y = int32x4_t(b);
  return shuffled<1, 3, 5, 7>(Ints(vmull_s32(vget_low_s32(x), vget_low_s32(y))),
                              Ints(vmull_high_s32(x, y)));
#elif defined(__wasm_simd128__)
  return shuffled<1, 3, 5, 7>(wasm_i64x2_extmul_low_i32x4(a, b),
                              wasm_i64x2_extmul_high_i32x4(a, b));
#else
  EACH(lane, kWidth) a[lane] = int32_t(int64_t(a[lane]) * b[lane] >> 32);
  return a;
#endif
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

INLINE Ints load_halves(const uint16_t* from) {
#if defined(__SSE2__)
  return Ints(
      _mm_unpacklo_epi16(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)), __m128i{}));
#elif defined(__aarch64__)
  return Ints(vmovl_u16(load<uint16x4_t>(from)));
#elif defined(__wasm_simd128__)
  return wasm_u32x4_load16x4(from);
#else
  return Ints{from[0], from[1], from[2], from[3]};
#endif
}

template <class Place>
INLINE Ints look_up(const int32_t* table, const Place* places) {
  return Ints{table[places[0]], table[places[1]], table[places[2]], table[places[3]]};
}

INLINE void interleave(Ints even, Ints odd, int32_t* to) {
  store(to, shuffled<0, 4, 1, 5>(even, odd)), store(to + 4, shuffled<2, 6, 3, 7>(even, odd));
}

template <int kOdd>
INLINE Ints deinterleave(const int32_t* from) {
  return shuffled<kOdd, 2 + kOdd, 4 + kOdd, 6 + kOdd>(load(from), load(from + 4));
}

#if defined(__SSE4_1__) || defined(__aarch64__) || defined(__wasm_simd128__)

// Byte shuffles, by mask, that move 16-bit words to and from lanes.
struct WordShuffles {
  alignas(16) int8_t spread[16][16]{}, pack[16][16]{};
  int8_t counts[16]{};

  constexpr WordShuffles() {
    for (int mask = 0; mask < 16; ++mask) {
      counts[mask] = int8_t(__builtin_popcount(mask));
      for (int lane = 0, word = 0; lane < 4; word += mask >> lane++ & 1)
        for (int byte = 0; byte < 4; ++byte) {
          const bool moves = mask >> lane & 1 && byte < 2;
          spread[mask][4 * lane + byte] = int8_t(moves ? 2 * word + byte : -1);
          if (moves) pack[mask][2 * (4 - counts[mask] + word) + byte] = int8_t(4 * lane + byte);
        }
    }
  }
};
inline constexpr WordShuffles kWordShuffles;

typedef int64_t WordQuads __attribute__((vector_size(16)));

template <class Vector>
INLINE Ints shuffled_bytes(Vector bytes, const int8_t* order) {
#ifdef __aarch64__
  return Ints(vqtbl1q_u8(uint8x16_t(bytes), load<uint8x16_t>(order)));
#elif defined(__wasm_simd128__)
  return wasm_i8x16_swizzle(Ints(bytes), load(order));
#else
  return Ints(_mm_shuffle_epi8(__m128i(bytes), load<__m128i>(order)));
#endif
}

INLINE Ints take_words(Ints mask, const uint16_t*& next) {
  const unsigned bits = unsigned(mask_bits(mask));
  const WordQuads words{load<int64_t>(next), 0};
  next += kWordShuffles.counts[bits];
  return shuffled_bytes(words, kWordShuffles.spread[bits]);
}

INLINE void prepend_words(Ints mask, Ints lanes, uint16_t*& next) {
  const unsigned bits = unsigned(mask_bits(mask));
  store(next - 4, WordQuads(shuffled_bytes(lanes, kWordShuffles.pack[bits]))[0]);
  next -= kWordShuffles.counts[bits];
}

#else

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

#endif

INLINE void transpose(const int32_t* from, int from_stride, int32_t* to, int to_stride) {
  Ints rows[4];
  EACH(i, 4) rows[i] = load(from + i * from_stride);
  EACH(round, 2) {
    const Ints a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    rows[0] = shuffled<0, 4, 1, 5>(a, c), rows[1] = shuffled<2, 6, 3, 7>(a, c);
    rows[2] = shuffled<0, 4, 1, 5>(b, d), rows[3] = shuffled<2, 6, 3, 7>(b, d);
  }
  EACH(i, 4) store(to + i * to_stride, rows[i]);
}

}  // namespace bpk::BOUNDPACK_ISA
