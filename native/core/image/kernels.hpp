// The image codec's loops over cells. They are built for AVX2 and for any processor.
#pragma once

#include "base/cells.hpp"
#include "image/lanes.hpp"
#include "image/laplace.hpp"
#include "image/model.hpp"

namespace bpk::image {

struct Plane {
  int16_t* cells;
  int height, width;
  int16_t* row(int y) const { return cells + int64_t(y) * width; }
};

struct ImageKernels {
  // `features` has, for each row of the next coarser level, a row of each; or is null for zeros.
  void (*decode_latents)(Lanes& lanes, const Model& model, const int16_t* features, Plane grid);
  void (*add_symbols)(Symbols& symbols, const Model& model, const int16_t* features, Plane grid);
  // Of the grids before that level's.
  void (*features)(const Layer& layer, const Plane* grids, int level, Plane out);
  // With no taps, it only gives the latents their fraction bits.
  void (*prefilter)(const int32_t* taps, int shift, Plane grid, Plane out);
  void (*upsample)(const int32_t* taps, int shift, Plane in, Plane out);
  // The pixels from row `first` and column `left` on, from a plane for each level.
  void (*synthesize)(const Model& model, const Plane* planes, int first, int left,
                     Cells<uint8_t> out);
};

const ImageKernels& image_kernels();

}  // namespace bpk::image
