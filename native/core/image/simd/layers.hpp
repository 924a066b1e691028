// Runs a layer of the image codec's networks on a batch of cells.
#pragma once

#include "image/kernels.hpp"
#include "kernels/simd/shorts.hpp"

namespace bpk::BOUNDPACK_ISA::image {

using namespace bpk::image;
using bpk::image::Layer;

constexpr int kRuns = 2, kBatch = kRuns * kShorts;  // cells that go through a layer together

// A batch of cells, with two channels to a word.
struct Batch {
  Widened pairs[kMaxWidth / 2][kRuns];

  // input(channel) points to that channel's cells.
  template <class Input>
  INLINE void fill(int channels, Input input) {
    for (int c = 0; c < channels; c += 2) {
      const int16_t *low = input(c), *high = input(std::min(c + 1, channels - 1));
      EACH(i, kRuns)
        pairs[c / 2][i] = paired(load<Shorts>(low + i * kShorts), load<Shorts>(high + i * kShorts));
    }
  }

  INLINE Widened half(size_t pair, bool is_high, int run) const {
    const Ints picker = splat(is_high ? 1 << 16 : 1);
    const Widened it = pairs[pair][run];
    return {multiply_pairs(it.low, picker), multiply_pairs(it.high, picker)};
  }
};

INLINE Widened operator+(Widened a, Widened b) { return {a.low + b.low, a.high + b.high}; }

INLINE Shorts saturated(Widened values, int lowest = -kPeak) {
  return max(narrowed(values), shorts(lowest));
}

// Calls take(pair, run, sums, next sums) for each pair of outputs. An absent last one is zeros.
template <class Take>
INLINE void apply_in_twos(const Layer& layer, const Batch& batch, Take take) {
  // Copies, since for all the compiler knows the stores in `take` could change the layer.
  const size_t count = (layer.inputs + 1) / 2, outputs = layer.outputs;
  const Ints shift = splat(layer.shift);
  const int32_t *weights = layer.pairs.data(), *offsets = layer.offsets.data();
  auto some = [&](size_t first, auto width) __attribute__((always_inline)) {
    constexpr int kOutputs = width;
    Widened sums[2][kRuns]{};
    EACH(o, kOutputs)
      EACH(i, kRuns) sums[o][i].low = sums[o][i].high = splat(offsets[first + o]);
#pragma GCC unroll 1
    for (size_t pair = 0; pair < count; ++pair) {
      EACH(o, kOutputs) {
        const Ints weight = splat(weights[(first + o) * count + pair]);
        EACH(i, kRuns) {
          sums[o][i].low += multiply_pairs(batch.pairs[pair][i].low, weight);
          sums[o][i].high += multiply_pairs(batch.pairs[pair][i].high, weight);
        }
      }
    }
    EACH(o, kOutputs)
      EACH(i, kRuns) sums[o][i].low >>= shift, sums[o][i].high >>= shift;
    EACH(i, kRuns) take(first / 2, i, sums[0][i], sums[1][i]);
  };
  size_t output = 0;
  for (; output + 2 <= outputs; output += 2) some(output, std::integral_constant<int, 2>());
  if (output < outputs) some(output, std::integral_constant<int, 1>());
}

// Calls take(output, run, sums).
template <class Take>
INLINE void apply(const Layer& layer, const Batch& batch, Take take) {
  const int outputs = layer.outputs;
  apply_in_twos(layer, batch, [&](int pair, int run, Widened first, Widened second) {
    take(2 * pair, run, first);
    if (2 * pair + 1 < outputs) take(2 * pair + 1, run, second);
  });
}

}  // namespace bpk::BOUNDPACK_ISA::image
