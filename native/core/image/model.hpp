// A fitted image's grids and integer networks. docs/image-format.md specifies them.
#pragma once

#include <array>
#include <vector>

#include "base/bytes.hpp"

namespace bpk::image {

constexpr int kPeak = 32767, kLatentBits = 7, kMaxLatent = 255;
constexpr int kSlope = 2;      // cells that each row of the wavefront trails the one above
constexpr int kMaxWidth = 48;  // of any layer
constexpr int kLevels = 7, kGrids = 10;
constexpr int kGridLevels[kGrids] = {6, 6, 5, 5, 4, 4, 3, 2, 1, 0};
constexpr int kMainGrids[kLevels] = {9, 8, 7, 6, 5, 3, 1};  // the others serve only as context
// As rows up and columns right.
constexpr int kNeighbours[16][2] = {{0, -1}, {1, 0},  {1, -1}, {1, 1}, {0, -2}, {2, 0},
                                    {1, -2}, {2, 1},  {2, -1}, {2, 2}, {0, -3}, {3, 0},
                                    {2, -2}, {1, -3}, {3, 1},  {3, -1}};

struct Size {
  int height, width;

  Size at(int level) const { return {((height - 1) >> level) + 1, ((width - 1) >> level) + 1}; }
  int64_t area() const { return int64_t(height) * width; }
};

struct Architecture {
  int contexts, features, featured_levels, arm_depth, hidden, refinements, channels;

  static Architecture read(Reader& reader);
};

constexpr Architecture kWidest{16, 8, 4, 3, kMaxWidth, 2, 3};

// In the stream's order.
enum LayerKind {
  kFeatures,
  kArm,
  kArmOut,
  kArmBypass,
  kUpsampling,
  kPrefilter,
  kHidden,
  kColor,
  kColorBypass,
  kRefine,
  kLayerKinds
};

// What an architecture has of one kind. Each layer of features has one input fewer than the last.
struct LayerGroup {
  const char* name;
  int count, outputs, inputs;
  bool has_bias;
};

LayerGroup layer_group(const Architecture& architecture, int kind);

// Gives (weights * inputs + offsets) >> shift. No sum reaches 2^30, so two can be added.
struct Layer {
  int outputs, inputs, shift;
  std::vector<int32_t> weights, offsets;
  std::vector<int32_t> pairs;  // two weights to a word, since they and all activations fit 16 bits
};

struct Model {
  Architecture architecture;
  std::array<std::vector<Layer>, kLayerKinds> layers;

  static Model read(Reader& reader, const Architecture& architecture);
  const Layer& only(LayerKind kind) const { return layers[kind][0]; }
  bool has_features(int level) const { return level < int(layers[kFeatures].size()); }
};

}  // namespace bpk::image
