#include "encode/predictor.hpp"

#include <cmath>

#include "encode/arithmetic.hpp"
#include "encode/device.hpp"
#include "encode/exact_sum.hpp"
#include "kernels/kernels.hpp"

namespace bpk {
namespace {

constexpr int64_t kMinCells = 256;  // in a band that is worth a predictor
constexpr int64_t kMinSamples = 1024;
constexpr double kErrorFloor = 0.7;  // keeps exact predictions from taking all the weight
constexpr double kTapBits = 14;      // what a tap must save to pay for its weight
// Saved per cell by cutting the squared error by a share: 1 / (2 ln 2).
constexpr double kBitsPerShare = 0.72;
constexpr double kMaxBulk = 1 << (kWeightBits - 2 - kMinPrecision);

// A prediction's distance from its anchor, with its fraction, should fit a word.
int max_precision(const BandInput& input) {
  const Band& band = input.band;
  int64_t reach = std::max({int64_t(band.span()), int64_t(band.high), -int64_t(band.low)});
  if (reach >> (30 - kMaxPrecision)) {
    const int64_t width = input.values.shape[kX];
    Numbers sizes = probing(input.values.device, [&] {
      Numbers found;
      for (int64_t place : spread_places(512, input.values.size())) {
        const int64_t anchor = band.anchored ? input.at(place + (place % width + 1 < width)) : 0;
        found.push_back(std::abs(input.at(place) - anchor));
      }
      return found;
    });
    const auto large = sizes.begin() + sizes.size() * 31 / 32;
    std::nth_element(sizes.begin(), large, sizes.end());
    reach = std::min(reach, 4 * *large);
  }
  return std::clamp(30 - bit_length(reach), kMinPrecision, kMaxPrecision);
}

// Every few groups, which are enough for the rounds that only lead up to the last.
Samples thinned(const Samples& samples) {
  const size_t groups = samples.at_edge.size(), size = 4 * size_t(samples.taps + 1);
  const size_t stride = std::clamp<size_t>(size_t(samples.cells() / kMinSamples), 1, 5);
  if (stride == 1) return samples;
  Samples fewer{samples.taps,
                Array<int32_t>::empty({1, 1, 1, int64_t((groups / stride + 1) * size)})};
  for (size_t at = 0; at < groups; at += stride) {
    std::copy_n(samples.groups.data + at * size, size, fewer.groups.data + at / stride * size);
    fewer.at_edge.push_back(samples.at_edge[at]);
  }
  return fewer;
}

struct Fit {
  std::vector<double> weights;   // for each tap that was tried
  std::vector<double> products;  // of the taps and the cell, with each other
  double error = 0;
};

// The band, with the weights rounded to no more bits than they are worth on so many cells.
Band with_weights(const BandInput& input, const Fit& fit, double cells) {
  Band band = input.band;
  std::vector<double> weights, sizes, energies;
  for (size_t tap = 0; tap < fit.weights.size(); ++tap) {
    const double weight = fit.weights[tap];
    if (!std::isfinite(weight)) return band;
    if (!weight) continue;
    weights.push_back(weight), sizes.push_back(std::abs(weight));
    energies.push_back(fit.products[tap * (fit.weights.size() + 2)]);
  }
  // The most that the weights of one sign, the anchor's included, can add up to.
  const double bulk = 1 + (exact_sum(sizes) + std::abs(exact_sum(weights))) / 2;
  if (weights.empty() || bulk >= kMaxBulk) return band;

  // Within 16 bits, they let a narrow band decode twice as many lanes at a time.
  const int bits = band.narrow() && bulk < 64 ? 16 : kWeightBits;
  const int most = std::min(max_precision(input), bits - 1 - bit_length(uint64_t(bulk * 1.01)));
  // Rounding a weight adds a twelfth of its unit squared, times its tap's energy, to the error.
  const double added = exact_sum(energies) / 12 * cells;
  int precision = kMinPrecision;
  while (precision < most &&
         added > std::ldexp(double(weights.size()) * fit.error, 2 * precision + 1))
    ++precision;
  Numbers rounded;
  for (double weight : fit.weights) rounded.push_back(std::llrint(weight * (1 << precision)));
  band.set_weights(precision, rounded);
  return band.taps.empty() ? input.band : band;
}

}  // namespace

Band fit_predictor(const BandInput& input, const Effort& effort) {
  const Band& band = input.band;
  // Details gain less from a predictor, and there are many bands of them.
  const int sample_divisor = band.anchored ? 1 : 2;
  const int64_t size = input.values.size();
  if (size < kMinCells * sample_divisor || !effort.taps) return band;
  const int offsets = int(stencil(band.layout()).size());
  const int taps = band.anchored ? offsets : std::min(offsets, effort.detail_taps);
  const int64_t wanted = std::clamp(size / effort.cells_per_sample, kMinSamples, effort.samples);
  Band candidates = band;
  candidates.set_weights(0, Numbers(taps, 1));
  Device* const device = input.values.device;
  const Samples samples = device ? device->sample_cells(candidates, input.values, input.skipped,
                                                        wanted / sample_divisor)
                                 : kernels().sample_cells(candidates, input.values, input.skipped,
                                                          wanted / sample_divisor);
  if (samples.cells() < 2 * taps) return band;

  const double cells = double(size * samples.cells()) / double(samples.visited);
  // Any tap gains 1 / samples by chance.
  const double least_gain =
      (kTapBits / cells + effort.tap_bits) / kBitsPerShare + 1 / double(samples.cells());
  Fit fit{{}, std::vector<double>((taps + 1) * (taps + 1))};
  const Samples fewer = thinned(samples);
  // Exact values that were interpolated have kinks far above their noise, which take long to fade.
  const bool is_wide_line = effort.search && band.layout() == Layout::kLine && band.span() >> 24;
  const int rounds = std::max(effort.rounds + 1 - sample_divisor, 1) + 3 * is_wide_line;
  for (int round = 0; round < rounds; ++round) {
    kernels().weighted_products(round + 1 < rounds ? fewer : samples,
                                round ? fit.weights.data() : nullptr, kErrorFloor,
                                fit.products.data());
    fit.weights.assign(taps, 0);
    fit.error = kernels().solve_greedily(fit.products.data(), taps, effort.taps, least_gain,
                                         fit.weights.data());
  }
  return with_weights(input, fit, cells);
}

}  // namespace bpk
