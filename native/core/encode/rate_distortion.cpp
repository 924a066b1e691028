#include "encode/rate_distortion.hpp"

#include <cmath>

#include "encode/arithmetic.hpp"
#include "kernels/kernels.hpp"

namespace bpk {
namespace {

constexpr int kMaxCounted = 3;  // of a neighbour's size

// The least coefficient that becomes a one, by its neighbours' summed sizes.
std::vector<int32_t> thresholds(int neighbours, int32_t step, double rate_weight) {
  std::vector<int32_t> least;
  for (int total = 0; total <= kMaxCounted * neighbours; ++total) {
    // What a one costs beyond a zero, if sizes are geometric with the neighbours' mean.
    const double mean = (total + 0.15) / std::max(neighbours, 1);
    const double bits = rough_log2((1 + mean) / mean);
    least.push_back(
        int32_t(std::min<double>(std::ceil((0.5 + rate_weight * bits) * step), INT32_MAX)));
  }
  return least;
}

}  // namespace

void quantise_rate_distortion(Cells<int32_t> band, int32_t step, float rounding,
                              double rate_weight) {
  const Index shape = band.shape;
  const auto exact = Array<int32_t>::empty(shape);
  copy_cells(band, exact, 4);
  kernels().quantise_coefficients(band, step, rounding);

  // A margin of zeros gives every cell all its neighbours.
  const int dz = shape[kZ] > 1, dy = shape[kY] > 1, dx = shape[kX] > 1;
  const int64_t width = shape[kX];
  const auto padded =
      Array<uint8_t>::zeros({shape[kBatch], shape[kZ] + 2 * dz, shape[kY] + 2 * dy, width + 2});
  each_row(shape, [&](int64_t b, int64_t z, int64_t y) {
    const int32_t* __restrict row = band.row(b, z, y);
    uint8_t* __restrict sizes = padded.row(b, z + dz, y + dy) + 1;
    for (int64_t x = 0, stop = width; x < stop; ++x)
      sizes[x] = uint8_t(std::min(std::abs(row[x]), kMaxCounted));
  });

  const auto least = thresholds((2 * dz + 1) * (2 * dy + 1) * (2 * dx + 1) - 1, step, rate_weight);
  std::vector<uint8_t> columns(size_t(width + 2));  // the sizes summed across z and y
  each_row(shape, [&](int64_t b, int64_t z, int64_t y) {
    const int64_t stop = width;
    const uint8_t* sizes = padded.row(b, z + dz, y + dy) + 1;
    if (!std::memchr(sizes, 1, size_t(stop))) return;
    uint8_t* __restrict sums = columns.data();
    std::memset(sums, 0, columns.size());
    for (int plane = 0; plane <= 2 * dz; ++plane)
      for (int line = 0; line <= 2 * dy; ++line) {
        const uint8_t* __restrict beside = padded.row(b, z + plane, y + line);
        for (int64_t x = 0; x < stop + 2; ++x) sums[x] += beside[x];
      }
    const int32_t* before = exact.row(b, z, y);
    int32_t* row = band.row(b, z, y);
    for (int64_t x = 0; x < stop; ++x) {
      const int32_t needed = least[sums[x] + sums[x + 1] + sums[x + 2] - sizes[x]];
      row[x] &= ((sizes[x] == 1) & (std::abs(before[x]) < needed)) - 1;
    }
  });
}

}  // namespace bpk
