// The kernels of everything but the array codec, which are built for each instruction set too.
#pragma once

#include "image.hpp"
#include "serving.hpp"
#include "train.hpp"

namespace bpk {

struct SideKernels {
  // `features` has, for each row of the next coarser level, a row of each; or is null for zeros.
  void (*decode_latents)(image::Lanes& lanes, const image::Arm& arm, const int16_t* features,
                         image::Plane grid);
  void (*add_symbols)(image::Symbols& symbols, const image::Arm& arm, const int16_t* features,
                      image::Plane grid);
  void (*features)(const image::Layer& layer, const std::vector<image::Plane>& grids,
                   const std::vector<int>& shifts, image::Plane out);
  // With no taps, it only gives the latents their fraction bits.
  void (*prefilter)(const int32_t* taps, int shift, image::Plane grid, image::Plane out);
  void (*upsample)(const int32_t* taps, int shift, image::Plane in, image::Plane out);
  // The rows from `first` on. The layers are hidden, colour, bypass, and the refinements.
  void (*synthesize)(const std::vector<image::Layer>& layers,
                     const std::vector<image::Plane>& planes, int first, Cells<uint8_t> out);

  // `step` is the bytes of a pixel. A filtered row has one more byte, in front, that names its
  // filter.
  void (*filter_row)(const uint8_t* above, const uint8_t* row, int64_t size, int step,
                     uint8_t* out);
  void (*unfilter_row)(const uint8_t* above, const uint8_t* in, int64_t size, int step,
                       uint8_t* row);
  void (*finish_rows)(const serving::PointMap& map, const serving::Axis& down,
                      const serving::Axis& across, int64_t top, int64_t rows,
                      const serving::Finished& out);
  serving::Statistics (*depth_statistics)(const float* depth, const uint8_t* mask, int64_t size);

  // Returns the bits, and unless `gradient` is null, fills it with their gradient.
  double (*network_bits)(const std::vector<int>& widths, const float* parameters, Examples examples,
                         float* gradient);
};

const SideKernels& side_kernels();

}  // namespace bpk
