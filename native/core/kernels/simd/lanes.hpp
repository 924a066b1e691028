// The lane-vector type that every kernel is written over.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __SSE2__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#elif defined(__wasm_simd128__)
#include <wasm_simd128.h>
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

// Lanes of `a` and `b`, numbered through both.
template <int... kPlaces, class Vector>
INLINE Vector shuffled(Vector a, Vector b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kPlaces...);
#else
  return __builtin_shuffle(a, b, Vector{kPlaces...});
#endif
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
INLINE void prefetch(T* cells, int64_t place) {
  __builtin_prefetch(
      reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(cells) + place * sizeof(T)),
      !std::is_const_v<T>);
}

// For rows too short to be worth a call to memcpy.
INLINE void copy_run(const int32_t* from, int64_t count, int32_t* to) {
  cover_run(
      count, [=](int64_t i) { store(to + i, load(from + i)); },
      [=](int64_t i) { to[i] = from[i]; });
}

// Makes the compiler work the value out here.
INLINE void keep_in_register([[maybe_unused]] Ints& lanes) {
#ifdef __SSE2__
  asm volatile("" : "+x"(lanes));
#endif
}

// Hides what was just stored there, or the compiler would extract it lane by lane, which is slower.
INLINE const uint32_t* from_memory(uint32_t* lanes) {
  asm("" : "+m"(*reinterpret_cast<uint32_t (*)[kWidth]>(lanes)));
  return lanes;
}

}  // namespace bpk::BOUNDPACK_ISA

#ifdef __AVX2__
#include "lanes_avx2.hpp"
#else
#include "lanes_128.hpp"
#endif

namespace bpk::BOUNDPACK_ISA {

INLINE Ints low_bits(Ints a, Ints count) { return a & ~Ints(shifted_left(~Uints{}, count)); }

}  // namespace bpk::BOUNDPACK_ISA
