// The buffer that the GPU's kernels read an image from, and the layout of their working memory.
//
// It has the facts, the layers, the tables, a record for each tile that the crop touches, any
// alpha, any palette layer, and those tiles' lanes' words, each in a word of its own. The alpha has
// a byte for each pixel of the crop. So has the palette layer, after a word of RGB for each of 256
// entries. Facts and layers lie at the same places for every image: a layer has its shift, its
// offsets and its weights, filled out with zeros to the shape that it has in kWidest.
#pragma once

#include "image/alpha.hpp"

// clang-format off
#define BOUNDPACK_IMAGE_FACTS(X)                                                          \
  X(top) X(left) X(alpha_at) X(palette_at) X(height) X(width) X(tile_height)              \
  X(tile_width) X(tiles_across) X(strip_rows) X(lanes) X(strips) X(contexts) X(features)  \
  X(arm_depth) X(hidden) X(refinements) X(channels) X(records_at) X(work_words)           \
  X(states_at) X(features_at) X(wide_at) X(planes_at)
// clang-format on

namespace bpk::image {

// The buffer's first words. The size is the crop's, and its corner is counted from its first
// tile's. `alpha_at` and `palette_at` are 0 if there is none. From `work_words` on, they speak of
// one tile's working memory.
struct Facts {
#define BOUNDPACK_FIELD(name) int32_t name;
  BOUNDPACK_IMAGE_FACTS(BOUNDPACK_FIELD)
#undef BOUNDPACK_FIELD
  int32_t grids_at[kGrids];

  Facts(const Stream& stream, Crop crop);
};

// Where the first layer of a kind lies. The tables follow the last kind, as that of kLayerKinds.
int place_of_layers(int kind);

int64_t count_gpu_words(const Stream& stream, Crop crop);
// They must be fewer than 2^31.
std::vector<int32_t> gpu_words(const Stream& stream, Crop crop, Budget budget, Workers& workers);

}  // namespace bpk::image
