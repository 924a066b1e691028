// The two widths that the block model runs in. Most bands fit 16-bit words, which AVX2 handles
// twice as many of at a time; both widths give the same results.
#pragma once

#include "lanes.hpp"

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
    return Vector{before[3], words[0], words[1], words[2]};
#endif
  }

  static INLINE void skew(const Word* series, int stride, Word* rows, int row_stride) {
    transpose(series, stride, rows, row_stride);
  }
  static INLINE void unskew(const Word* rows, int row_stride, Word* series, int stride) {
    transpose(rows, row_stride, series, stride);
  }
};

#ifdef __AVX2__

struct ShortWords {
  using Word = int16_t;
  typedef int16_t Vector __attribute__((vector_size(32)));
  typedef uint16_t Unsigned __attribute__((vector_size(32)));
  static constexpr int kCount = 16;
  static constexpr int kSteps = 8;

  static INLINE void widen(Vector words, Ints* ints) {
    ints[0] = Ints(_mm256_cvtepi16_epi32(_mm256_castsi256_si128(__m256i(words))));
    ints[1] = Ints(_mm256_cvtepi16_epi32(_mm256_extracti128_si256(__m256i(words), 1)));
  }

  // Saturates.
  static INLINE Vector narrow(const Ints* ints) {
    return Vector(_mm256_permute4x64_epi64(__m256i(join(ints[0], ints[1])), 0xd8));
  }

  static INLINE Ints load_ints(const Word* words) {
    return Ints(_mm256_cvtepi16_epi32(load<__m128i>(words)));
  }

  static INLINE void store_ints(Word* words, Ints ints) {
    store(words, _mm_packs_epi32(_mm256_castsi256_si128(__m256i(ints)),
                                 _mm256_extracti128_si256(__m256i(ints), 1)));
  }

  static INLINE void store_halves(uint16_t* to, Vector words) { store(to, words); }

  static INLINE Vector half_octaves(Vector words) {
    return join(float_bits(pair<0>(words, Vector{})) >> 22,
                float_bits(pair<1>(words, Vector{})) >> 22) -
           2 * 127;
  }

  static INLINE Vector moved_up(Vector before, Vector words) {
    return Vector(_mm256_alignr_epi8(
        __m256i(words), _mm256_permute2x128_si256(__m256i(before), __m256i(words), 0x21), 14));
  }

  // Two words in each of half the lanes; join() puts the halves' results back in order.
  template <int kHalf>
  static INLINE Ints pair(Vector a, Vector b) {
    return Ints(kHalf ? _mm256_unpackhi_epi16(__m256i(a), __m256i(b))
                      : _mm256_unpacklo_epi16(__m256i(a), __m256i(b)));
  }
  static INLINE Vector join(Ints first, Ints second) {
    return Vector(_mm256_packs_epi32(__m256i(first), __m256i(second)));
  }

  static INLINE void skew(const Word* series, int stride, Word* rows, int row_stride) {
    transpose_halves(
        [=](int i) {
          return _mm256_set_m128i(load<__m128i>(series + (i + 8) * stride),
                                  load<__m128i>(series + i * stride));
        },
        [=](int i, __m256i row) { store(rows + i * row_stride, row); });
  }

  static INLINE void unskew(const Word* rows, int row_stride, Word* series, int stride) {
    transpose_halves([=](int i) { return load<__m256i>(rows + i * row_stride); },
                     [=](int i, __m256i lanes) {
                       store(series + i * stride, _mm256_castsi256_si128(lanes));
                       store(series + (i + 8) * stride, _mm256_extracti128_si256(lanes, 1));
                     });
  }

 private:
  // Three perfect shuffles transpose the eight by eight words in each half of eight vectors.
  template <class Get, class Put>
  static INLINE void transpose_halves(Get get, Put put) {
    __m256i rows[8], mixed[8];
    EACH(i, 8) rows[i] = get(i);
    EACH(round, 3) {
      EACH(i, 4) {
        mixed[2 * i] = _mm256_unpacklo_epi16(rows[i], rows[i + 4]);
        mixed[2 * i + 1] = _mm256_unpackhi_epi16(rows[i], rows[i + 4]);
      }
      EACH(i, 8) rows[i] = mixed[i];
    }
    EACH(i, 8) put(i, rows[i]);
  }
};

#endif

}  // namespace bpk::BOUNDPACK_ISA
