// The fitted image codec's integer networks. docs/image-format.md specifies them.
#pragma once

#include <array>
#include <vector>

#include "cells.hpp"
#include "lanes.hpp"

namespace BOUNDPACK_ISA::image {

constexpr int kPeak = 32767, kLatentBits = 7, kMostLatent = 255, kSlope = 2;
constexpr int kBatch = 4 * kWidth;  // cells that go through a layer together
constexpr int kMostWidth = 48;

struct Layer {
  int outputs, inputs, shift;
  std::vector<int32_t> weights, offsets;
  std::vector<int32_t> pairs;  // two weights to a word, since they and all activations fit 16 bits
};

struct Plane {
  int32_t* cells;
  int height, width;
  int32_t* row(int y) const { return cells + int64_t(y) * width; }
};

// A batch of cells for each channel.
struct alignas(32) Batch {
  int32_t rows[kMostWidth][kBatch];
};

INLINE Ints saturated(Ints values, int lowest = -kPeak) {
  return min(max(values, splat(lowest)), splat(kPeak));
}

// Calls take(output, place, values) for a batch. input(channel) points to that channel's cells.
template <class Input, class Take>
INLINE void apply(const Layer& layer, Input input, Take take) {
  const int count = (layer.inputs + 1) / 2;
  Ints paired[kMostWidth / 2][4];
  for (int pair = 0; pair < count; ++pair) {
    const int32_t *low = input(2 * pair), *high = input(std::min(2 * pair + 1, layer.inputs - 1));
    EACH(i, 4)
      paired[pair][i] =
          (load(low + i * kWidth) & 0xffff) | Ints(Uints(load(high + i * kWidth)) << 16);
  }
  // Copies, since for all the compiler knows the stores in `take` could change the layer.
  const int outputs = layer.outputs, shift = layer.shift;
  const int32_t *weights = layer.pairs.data(), *offsets = layer.offsets.data();
  auto some = [&](int first, auto width) {
    constexpr int kOutputs = width;
    Ints sums[kOutputs][4];
    EACH(o, kOutputs) EACH(i, 4) sums[o][i] = splat(offsets[first + o]);
    for (int pair = 0; pair < count; ++pair) {
      EACH(o, kOutputs) {
        const Ints weight = splat(weights[(first + o) * count + pair]);
        EACH(i, 4) sums[o][i] += multiply_pairs(paired[pair][i], weight);
      }
    }
    EACH(o, kOutputs) EACH(i, 4) take(first + o, i * kWidth, sums[o][i] >> shift);
  };
  int output = 0;
  for (; output + 2 <= outputs; output += 2) some(output, std::integral_constant<int, 2>());
  if (output < outputs) some(output, std::integral_constant<int, 1>());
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
  // `features` has a group for each cell of the next coarser level, or is null for zeros.
  void decode(const Arm& arm, const int32_t* features, Plane grid);
  void finish() const;

 private:
  struct Lane {
    uint32_t state, next, end;
  };
  std::vector<uint16_t> words_;
  std::vector<Lane> lanes_;
};

class Symbols {
 public:
  explicit Symbols(int lanes) : lanes_(lanes) {}
  void add(const Arm& arm, const int32_t* features, Plane grid);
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
