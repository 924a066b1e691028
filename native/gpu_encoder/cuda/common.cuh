// What the kernels of this folder share. Each file follows the headers, after KIND and SIZE
// have named a type of cells. Floats are not fused, so that they round as the host's do.

using namespace bpk::jobs;

#define KERNEL extern "C" __global__ void __launch_bounds__(kThreads)
// For a job whose address is taken. Otherwise each thread would make a copy of its own.
#if __CUDA_ARCH__ >= 700
#define GRID_CONSTANT const __grid_constant__
#else
#define GRID_CONSTANT const
#endif

template <class T>
__device__ T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
__device__ T greater(T a, T b) {
  return a > b ? a : b;
}

__device__ inline Word thread_number() { return blockIdx.x * kThreads + threadIdx.x; }

// Calls use(place, load(place)) for this thread's share of the places.
template <class Load, class Use>
__device__ void each_cell(Word count, Load load, Use use) {
  for (Word first = blockIdx.x * kThreads * kAtOnce + threadIdx.x; first < count;
       first += gridDim.x * kThreads * kAtOnce) {
    decltype(load(0)) loaded[kAtOnce];
#pragma unroll
    for (Word n = 0; n < kAtOnce; ++n) loaded[n] = load(lesser(first + n * kThreads, count - 1));
#pragma unroll
    for (Word n = 0; n < kAtOnce; ++n)
      if (first + n * kThreads < count) use(first + n * kThreads, loaded[n]);
  }
}

// All of a workgroup's threads must call it, and only once.
template <class T, class Join>
__device__ T joined(T own, Join join) {
  __shared__ T all[kThreads];
  all[threadIdx.x] = own;
  for (Word half = kThreads / 2; __syncthreads(), half; half /= 2)
    if (threadIdx.x < half) all[threadIdx.x] = join(all[threadIdx.x], all[threadIdx.x + half]);
  return all[0];
}

__device__ inline void report_ends(WordEnds own, WordEnds* results) {
  own = joined(own, [](WordEnds a, const WordEnds& b) {
    for (int word = 0; word < 3; ++word) {
      a.lowest[word] = lesser(a.lowest[word], b.lowest[word]);
      a.highest[word] = greater(a.highest[word], b.highest[word]);
    }
    return a;
  });
  if (!threadIdx.x) results[blockIdx.x] = own;
}

__device__ inline WordEnds no_ends() {
  constexpr int kMost = 0x7fffffff;
  return {{kMost, kMost, kMost}, {~kMost, ~kMost, ~kMost}};
}

__device__ inline Word pieces_in(Word length, Word piece) { return (length + piece - 1) / piece; }

// From a number in C order to its index.
__device__ inline Shape unravel(Word number, const Shape& counts) {
  const Word row = number / counts.width, plane = row / counts.height;
  return {plane / counts.depth, plane % counts.depth, row % counts.height, number % counts.width};
}

__device__ inline Word ravel(const Shape& at, const Shape& counts) {
  return ((at.batch * counts.depth + at.depth) * counts.height + at.height) * counts.width +
         at.width;
}

template <class Join>
__device__ Shape zipped(const Shape& a, const Shape& b, Join join) {
  return {join(a.batch, b.batch), join(a.depth, b.depth), join(a.height, b.height),
          join(a.width, b.width)};
}

__device__ inline Shape tile_counts(const Shape& shape, const Shape& tile) {
  return zipped(shape, tile, [](Word a, Word b) { return pieces_in(a, b); });
}

// The number of the tile that has a cell.
__device__ inline Word tile_of(const Shape& at, const Shape& shape, const Shape& tile) {
  return ravel(zipped(at, tile, [](Word a, Word b) { return a / b; }), tile_counts(shape, tile));
}

__device__ inline Word cells_in(const Shape& it) {
  return it.batch * it.depth * it.height * it.width;
}

#if SIZE == 1
using Bits = unsigned char;
using Signed = signed char;
#elif SIZE == 2
using Bits = unsigned short;
using Signed = short;
#elif SIZE == 4
using Bits = unsigned;
using Signed = int;
#else
using Bits = unsigned long long;
using Signed = long long;
#endif
#if KIND == 'u'
using Key = Bits;
#else
using Key = Signed;
#endif

constexpr bool kFloat = KIND == 'f' || KIND == 'b';
constexpr Bits kOnes = Bits(~Bits(0)), kMagnitude = kOnes >> 1;

// It orders patterns by value, and a key's key is its pattern.
__device__ inline Key key_of(Bits bits) {
  return Key(kFloat && Signed(bits) < 0 ? bits ^ kMagnitude : bits);
}

// These two keep subnormals, whatever the compiler has been told.
__device__ inline double from_single(Word bits) {
#ifdef __CUDA_ARCH__
  double value;
  asm("cvt.f64.f32 %0, %1;" : "=d"(value) : "f"(__uint_as_float(bits)));
  return value;
#else
  return __uint_as_float(bits);
#endif
}

__device__ inline Word to_single(double value) {
#ifdef __CUDA_ARCH__
  float single;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(single) : "d"(value));
  return __float_as_uint(single);
#else
  return __float_as_uint(float(value));
#endif
}

// As in core/kernels/simd/number.hpp.
__device__ inline double widen(Bits bits) {
  if constexpr (!kFloat) return double(Key(bits));
  if constexpr (SIZE == 8) return __longlong_as_double(bits);
  if constexpr (SIZE == 4 || KIND == 'b') return from_single(Word(bits) << (KIND == 'b' ? 16 : 0));
  const Word size = bits & 0x7fff;
  if (size >= 0x7c00) return from_single(0x7f800000);
  const double value = from_single(size << 13) * 0x1p112;
  return bits & 0x8000 ? -value : value;
}

__device__ inline Bits narrow(double value) {
  if constexpr (!kFloat) return Bits(Key(rint(value)));
  if constexpr (SIZE == 8) return Bits(__double_as_longlong(value));
  if constexpr (SIZE == 4) return Bits(to_single(value));
  constexpr int kFraction = KIND == 'b' ? 7 : 10, kBias = KIND == 'b' ? 127 : 15,
                kCut = 52 - kFraction;
  constexpr double kNormal = KIND == 'b' ? 0x1p-126 : 0x1p-14;
  const Long bits = __double_as_longlong(fabs(value));
  const Long size = fabs(value) < kNormal
                        ? Long(rint(fabs(value) * ((1 << kFraction) / kNormal)))
                        : ((bits + (1ull << (kCut - 1)) - 1 + (bits >> kCut & 1)) >> kCut) -
                              ((1023 - kBias) << kFraction);
  return Bits(size | (__double_as_longlong(value) < 0 ? 0x8000 : 0));
}

struct Cell {
  Bits bits;
  bool is_hole;
};

__device__ inline Cell cell_at(const Values& values, Word place) {
  return {static_cast<const Bits*>(values.data)[place], values.holes && values.holes[place]};
}

template <class Use>
__device__ void each_value(const Values& values, Use use) {
  each_cell(values.count, [&](Word place) { return cell_at(values, place); }, use);
}
