// A band: four-dimensional integers, cut into blocks that share one predictor.
#pragma once

#include <vector>

#include "base/boxes.hpp"
#include "base/bytes.hpp"

namespace bpk {

constexpr int kLanes = 32;
constexpr int kSkew = 2;  // steps by which each lane trails the one before
constexpr int kWidestVolume = 128;
constexpr int kMaxTaps = 24;
constexpr int kMinPrecision = 4, kMaxPrecision = 16;
constexpr int kWeightBits = 22;  // sign included

enum class Layout { kLine, kSheet, kVolume };

inline Layout layout_of(const Index& block) {
  return block[kZ] > 1 ? Layout::kVolume : block[kY] > 1 ? Layout::kSheet : Layout::kLine;
}

// The limit on a layout's blocks.
Index largest_block(Layout layout);
Index read_block_shape(Reader& reader);
void write_block_shape(Writer& writer, const Index& block);

struct Offset {
  int dz, dy, dx;
};

// The neighbours that a predictor may weigh.
const std::vector<Offset>& stencil(Layout layout);
// The 16 that a model sees. The likeliest to matter come first, so that it can serve all layouts.
const std::vector<Offset>& model_neighbours(Layout layout);

struct Tap : Offset {
  int32_t weight;
};

struct Geometry {
  Index shape, block;
  bool anchored;  // whether the values have a level to follow, or gather around zero

  Layout layout() const { return layout_of(block); }
  int64_t block_count() const { return Tiling(shape, block).size(); }

  // Of the first block, if its last pass were full. No other has more lanes or steps.
  struct Effort {
    int64_t lanes, steps;
  };
  Effort schedule() const;
};

// Every value lies from `low` to `high`. If those are equal, the band has no blocks.
struct Band {
  Tiling blocks;
  int32_t low = 0, high = 0;
  bool anchored = false;  // whether taps see differences from a neighbour, or plain values
  int precision = 0;      // the weights' fraction bits; 0 if there are no weights
  std::vector<Tap> taps;  // those of the stencil that have a weight, in its order

  Band() = default;
  Band(const Geometry& geometry, int32_t low, int32_t high)
      : blocks(geometry.shape, geometry.block), low(low), high(high), anchored(geometry.anchored) {}

  Geometry geometry() const { return {blocks.shape, blocks.tile, anchored}; }
  Layout layout() const { return layout_of(blocks.tile); }
  int64_t block_count() const { return low < high ? blocks.size() : 0; }

  // One for each tap of the stencil, or for its first few.
  void set_weights(int precision, const Numbers& weights);
  // For the whole stencil, if the band has a precision.
  Numbers weights() const;
  int fraction_bits() const { return std::max(precision, kMinPrecision); }

  uint32_t span() const { return uint32_t(high) - uint32_t(low); }
  // A narrow band's model fits 16 bits.
  bool narrow() const { return span() < 1 << 13; }
  int32_t residual_cap() const { return narrow() ? 511 : 1 << 23; }
  int packed_bits() const { return bit_length(span()); }
  int escape_bits() const { return std::min(31, bit_length(span() - 1)); }
};

// One row of a band's index. No words: every cell is the seed. No states: plain bit packing.
struct BlockRecord {
  int64_t start, words, states, seed;
};

// A coded q stands for q * step, moved `bias` further from zero.
struct Quantiser {
  int32_t step = 1, bias = 0;
};

}  // namespace bpk
