// The fitted image codec's integer networks. docs/image-format.md specifies them.
#pragma once

#include <array>
#include <vector>

#include "cells.hpp"
#include "shorts.hpp"

namespace BOUNDPACK_ISA::image {

constexpr int kPeak = 32767, kLatentBits = 7, kMostLatent = 255, kSlope = 2;
constexpr int kRuns = 2, kBatch = kRuns * kShorts;  // cells that go through a layer together
constexpr int kMostWidth = 48;

struct Layer {
  int outputs, inputs, shift;
  std::vector<int32_t> weights, offsets;
  std::vector<int32_t> pairs;  // two weights to a word, since they and all activations fit 16 bits
};

struct Plane {
  int16_t* cells;
  int height, width;
  int16_t* row(int y) const { return cells + int64_t(y) * width; }
};

// A batch of cells, with two channels to a word.
struct Batch {
  Widened pairs[kMostWidth / 2][kRuns];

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

// The autoregressive network, and the tables that its outputs choose from.
struct Arm {
  std::vector<std::array<int, 2>> neighbours;  // rows up, columns right
  std::vector<Layer> hidden;
  Layer out, bypass;
  std::vector<int32_t> starts, ends;
  int features() const { return out.inputs - int(neighbours.size()); }
};

class Lanes {
 public:
  Lanes(const uint16_t* words, const int32_t* counts, int lanes);
  // `features` has, for each row of the next coarser level, a row of each; or is null for zeros.
  void decode(const Arm& arm, const int16_t* features, Plane grid);
  void finish() const;

 private:
  struct Lane {
    uint32_t state, next, end;
  };
  void take(Lane& lane, uint32_t start, uint32_t end) const;

  std::vector<uint16_t> words_;
  std::vector<Lane> lanes_;
};

class Symbols {
 public:
  explicit Symbols(int lanes) : lanes_(lanes) {}
  void add(const Arm& arm, const int16_t* features, Plane grid);
  std::vector<uint16_t> encode(int32_t* counts) const;
  int lanes() const { return lanes_.size(); }

 private:
  std::vector<std::vector<std::array<uint16_t, 2>>> lanes_;  // each symbol's start and count
};

void features(const Layer& layer, const std::vector<Plane>& grids, const std::vector<int>& shifts,
              Plane out);
// With no taps, it only gives the latents their fraction bits.
void prefilter(const int32_t* taps, int shift, Plane grid, Plane out);
void upsample(const int32_t* taps, int shift, Plane in, Plane out);
// The rows from `first` on. The layers are hidden, colour, bypass, and the refinements.
void synthesize(const std::vector<Layer>& layers, const std::vector<Plane>& planes, int first,
                Cells<uint8_t> out);

}  // namespace BOUNDPACK_ISA::image
