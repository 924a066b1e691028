// The two widths that the block model runs in. Most bands fit 16-bit words, of which a vector
// holds twice as many; both widths give the same results.
#pragma once

#include "shorts.hpp"

#if defined(__SSE4_1__) || defined(__aarch64__) || defined(__wasm_simd128__)
#define BOUNDPACK_SHORT_WORDS
#endif

namespace bpk::BOUNDPACK_ISA {

// Rows are arrays of vectors. The rANS coder works on rows of Ints, whatever the width.
struct LongWords {
  using Word = int32_t;
  using Vector = Ints;
  using Unsigned = Uints;
  static constexpr int kCount = kWidth;
  static constexpr int kSteps = kWidth;  // that skew and unskew move at a time

  static INLINE void widen(Vector words, Ints* ints) { ints[0] = words; }
  static INLINE Vector narrow(const Ints* ints) { return ints[0]; }
  static INLINE Ints load_ints(const Word* words) { return load(words); }
  static INLINE void store_ints(Word* words, Ints ints) { store(words, ints); }

  static INLINE void store_halves(uint16_t* to, Vector words) {
    typedef uint16_t Halves __attribute__((vector_size(2 * kWidth)));
    store(to, __builtin_convertvector(words, Halves));
  }

  // Twice the exponent of a positive number, plus the bit after its first.
  static INLINE Vector half_octaves(Vector words) {
    // Clearing the ninth bit keeps the conversion from rounding up into the first two.
    return (float_bits(words & ~(words >> 8)) >> 22) - 2 * 127;
  }

  // The lanes of `words`, each moved up one, after the last lane of `before`.
  static INLINE Vector moved_up(Vector before, Vector words) {
#ifdef __AVX2__
    return Vector(_mm256_alignr_epi8(
        __m256i(words), _mm256_permute2x128_si256(__m256i(before), __m256i(words), 0x21), 12));
#else
    return shuffled<3, 4, 5, 6>(before, words);
#endif
  }

  static INLINE void skew(const Word* series, int stride, Word* rows, int row_stride) {
    transpose(series, stride, rows, row_stride);
  }
  static INLINE void unskew(const Word* rows, int row_stride, Word* series, int stride) {
    transpose(rows, row_stride, series, stride);
  }
};

#ifdef BOUNDPACK_SHORT_WORDS

struct ShortWords {
  using Word = int16_t;
  using Vector = Shorts;
  typedef uint16_t Unsigned __attribute__((vector_size(sizeof(Shorts))));
  static constexpr int kCount = kShorts;
  static constexpr int kSteps = 8;

  static INLINE void store_halves(uint16_t* to, Vector words) { store(to, words); }

  static INLINE Vector half_octaves(Vector words) {
    const Widened it = paired(words, Vector{});
    return narrowed({float_bits(it.low) >> 22, float_bits(it.high) >> 22}) - 2 * 127;
  }

#ifdef __AVX2__
  static INLINE void widen(Vector words, Ints* ints) {
    ints[0] = Ints(_mm256_cvtepi16_epi32(_mm256_castsi256_si128(__m256i(words))));
    ints[1] = Ints(_mm256_cvtepi16_epi32(_mm256_extracti128_si256(__m256i(words), 1)));
  }

  // Saturates.
  static INLINE Vector narrow(const Ints* ints) {
    return Vector(_mm256_permute4x64_epi64(__m256i(narrowed({ints[0], ints[1]})), 0xd8));
  }

  static INLINE Ints load_ints(const Word* words) {
    return Ints(_mm256_cvtepi16_epi32(load<__m128i>(words)));
  }

  static INLINE void store_ints(Word* words, Ints ints) {
    store(words, _mm_packs_epi32(_mm256_castsi256_si128(__m256i(ints)),
                                 _mm256_extracti128_si256(__m256i(ints), 1)));
  }

  static INLINE Vector moved_up(Vector before, Vector words) {
    return Vector(_mm256_alignr_epi8(
        __m256i(words), _mm256_permute2x128_si256(__m256i(before), __m256i(words), 0x21), 14));
  }

  // Of two lanes' series, eight lanes apart.
  static INLINE Vector load_steps(const Word* series, int stride) {
    return Vector(_mm256_set_m128i(load<__m128i>(series + 8 * stride), load<__m128i>(series)));
  }
  static INLINE void store_steps(Word* series, int stride, Vector steps) {
    store(series, _mm256_castsi256_si128(__m256i(steps)));
    store(series + 8 * stride, _mm256_extracti128_si256(__m256i(steps), 1));
  }
#else
  static INLINE void widen(Vector words, Ints* ints) {
    const Widened it = paired(words, words >> 15);
    ints[0] = it.low, ints[1] = it.high;
  }
  static INLINE Vector narrow(const Ints* ints) { return narrowed({ints[0], ints[1]}); }
  static INLINE Ints load_ints(const Word* words) {
    const auto half = Vector(WordQuads{load<int64_t>(words), 0});
    return paired(half, half).low >> 16;
  }
  static INLINE void store_ints(Word* words, Ints ints) {
    store(words, WordQuads(narrowed({ints, ints}))[0]);
  }
  static INLINE Vector moved_up(Vector before, Vector words) {
    return shuffled<7, 8, 9, 10, 11, 12, 13, 14>(before, words);
  }
  static INLINE Vector load_steps(const Word* series, int) { return load<Vector>(series); }
  static INLINE void store_steps(Word* series, int, Vector steps) { store(series, steps); }
#endif

  static INLINE void skew(const Word* series, int stride, Word* rows, int row_stride) {
    transpose_squares([=](int i) { return load_steps(series + i * stride, stride); },
                      [=](int i, Vector row) { store(rows + i * row_stride, row); });
  }

  static INLINE void unskew(const Word* rows, int row_stride, Word* series, int stride) {
    transpose_squares(
        [=](int i) { return load<Vector>(rows + i * row_stride); },
        [=](int i, Vector steps) { store_steps(series + i * stride, stride, steps); });
  }

 private:
  // Three perfect shuffles transpose each square of eight by eight words in eight vectors.
  template <class Get, class Put>
  static INLINE void transpose_squares(Get get, Put put) {
    Vector rows[8];
    EACH(i, 8) rows[i] = get(i);
    EACH(round, 3) {
      Widened mixed[4];
      EACH(i, 4) mixed[i] = paired(rows[i], rows[i + 4]);
      EACH(i, 4) rows[2 * i] = Vector(mixed[i].low), rows[2 * i + 1] = Vector(mixed[i].high);
    }
    EACH(i, 8) put(i, rows[i]);
  }
};

#endif

}  // namespace bpk::BOUNDPACK_ISA
