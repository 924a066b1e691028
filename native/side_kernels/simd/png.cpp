// PNG's row filters.
#include "kernels/simd/lanes.hpp"
#include "serving.hpp"

namespace bpk::BOUNDPACK_ISA::serving {

using namespace bpk::serving;
using bpk::serving::Axis;

namespace {

enum Filter { kNone, kSub, kUp, kAverage, kPaeth, kFilters };

// One pixel's bytes, widened.
typedef int16_t Pixel __attribute__((vector_size(16)));
typedef uint8_t Bytes __attribute__((vector_size(8)));

template <int kFilter, class T>
INLINE T predicted(T left, T above, T corner) {
  if constexpr (kFilter == kNone) return T{};
  if constexpr (kFilter == kSub) return left;
  if constexpr (kFilter == kUp) return above;
  if constexpr (kFilter == kAverage) return T((left + above) >> 1);
  // Of the three, the nearest to left + above - corner; on a tie, the first.
  const T down = above - corner, along = left - corner;
  const T from_left = abs<T>(down), from_above = abs<T>(along), from_corner = abs<T>(down + along);
  const T other = from_above > from_corner ? corner : above;
  return from_left > min(from_above, from_corner) ? other : left;
}

template <class Call>
INLINE void with_filter(int filter, Call call) {
  switch (filter) {
    case kNone:
      return call(std::integral_constant<int, kNone>());
    case kSub:
      return call(std::integral_constant<int, kSub>());
    case kUp:
      return call(std::integral_constant<int, kUp>());
    case kAverage:
      return call(std::integral_constant<int, kAverage>());
    case kPaeth:
      return call(std::integral_constant<int, kPaeth>());
    default:
      throw Corrupt("a row of the PNG names an unknown filter");
  }
}

// The bytes from `first`, at least a pixel in, up to `stop`.
template <int kFilter>
void subtract(const uint8_t* above, const uint8_t* row, int64_t first, int64_t stop, int step,
              uint8_t* __restrict out) {
  for (int64_t i = first; i < stop; ++i)
    out[i] = row[i] - predicted<kFilter, int16_t>(row[i - step], above[i], above[i - step]);
}

// Roughly the bits that some residuals take.
int cost(const uint8_t* residuals, int64_t size) {
  int sum = 0;
  for (int64_t i = 0; i < size; ++i) {
    const uint8_t far = std::min<uint8_t>(residuals[i], -residuals[i]);
    sum += uint8_t(std::min<uint8_t>(far, 1) * 4 + std::min<uint8_t>(far, 4) * 2 +
                   std::min<uint8_t>(far, 16) + far / 8);
  }
  return sum;
}

// Each pixel waits for the one before, so its channels go together. They are moved as 8 bytes,
// and the next pixel overwrites the surplus.
template <int kFilter>
void add(const uint8_t* above, const uint8_t* in, int64_t size, int step, uint8_t* row) {
  auto widened = [](const uint8_t* from) {
#ifdef __SSE2__
    return Pixel(_mm_unpacklo_epi8(_mm_loadu_si64(from), __m128i{}));
#else
    return __builtin_convertvector(load<Bytes>(from), Pixel);
#endif
  };
  Pixel left{}, corner{};
  int64_t i = 0;
  if (kFilter == kNone || kFilter == kUp)
    for (; i < size; ++i) row[i] = in[i] + (kFilter == kUp ? above[i] : 0);
  for (; i + 8 <= size; i += step) {
    const Pixel up = widened(above + i);
    left = (widened(in + i) + predicted<kFilter>(left, up, corner)) & 255, corner = up;
    store(row + i, __builtin_convertvector(left, Bytes));
  }
  for (; i < size; ++i)
    row[i] = in[i] + predicted<kFilter, int16_t>(i < step ? 0 : row[i - step], above[i],
                                                 i < step ? 0 : above[i - step]);
}

}  // namespace

void filter_row(const uint8_t* above, const uint8_t* row, int64_t size, int step, uint8_t* out) {
  // The filter is chosen on about a quarter of the row.
  constexpr int64_t kSample = 128, kEvery = 4 * kSample;
  uint8_t* residuals = out + 1;
  int64_t least = INT64_MAX;
  for (const int filter : {kUp, kSub, kPaeth, kAverage})
    with_filter(filter, [&](auto kind) {
      int64_t sum = 0;
      for (int64_t first = step; first < size; first += kEvery) {
        const int64_t stop = std::min(first + kSample, size);
        subtract<kind>(above, row, first, stop, step, residuals);
        sum += cost(residuals + first, stop - first);
      }
      if (sum < least) least = sum, out[0] = filter;
    });
  with_filter(out[0], [&](auto kind) {
    for (int i = 0; i < step; ++i) residuals[i] = row[i] - predicted<kind, int16_t>(0, above[i], 0);
    subtract<kind>(above, row, step, size, step, residuals);
  });
}

void unfilter_row(const uint8_t* above, const uint8_t* in, int64_t size, int step, uint8_t* row) {
  with_filter(in[0], [&](auto kind) { add<kind>(above, in + 1, size, step, row); });
}

}  // namespace bpk::BOUNDPACK_ISA::serving
