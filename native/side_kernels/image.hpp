// The fitted image codec's integer networks and its coder. docs/image-format.md specifies them.
#pragma once

#include <array>
#include <vector>

#include "base/cells.hpp"

namespace bpk::image {

constexpr int kPeak = 32767, kLatentBits = 7, kMaxLatent = 255, kSlope = 2;
constexpr int kMaxWidth = 48;
constexpr int kBits = 15, kSlots = 1 << kBits;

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

// The autoregressive network, and the tables that its outputs choose from.
struct Arm {
  std::vector<std::array<int, 2>> neighbours;  // rows up, columns right
  std::vector<Layer> hidden;
  Layer out, bypass;
  std::vector<int32_t> starts, ends;
  int features() const { return out.inputs - int(neighbours.size()); }
};

struct Lanes {
  struct Lane {
    uint32_t state, next, end;
  };

  Lanes(const uint16_t* words, const int32_t* counts, int lanes);
  void finish() const;

  std::vector<uint16_t> words;
  std::vector<Lane> lanes;
};

struct Symbols {
  explicit Symbols(int count) : lanes(count) {}
  std::vector<uint16_t> encode(int32_t* counts) const;

  std::vector<std::vector<std::array<uint16_t, 2>>> lanes;  // each symbol's start and count
};

}  // namespace bpk::image
