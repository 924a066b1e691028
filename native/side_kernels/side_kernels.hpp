// The kernels of PNG, pixel formats, depth maps and training, built for each instruction set too.
#pragma once

#include "pixels.hpp"
#include "serving.hpp"
#include "train.hpp"

namespace bpk {

struct SideKernels {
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
  void (*convert_rows)(const pixels::Conversion& job, int64_t top, int64_t stop);

  // Returns the bits, and unless `gradient` is null, fills it with their gradient.
  double (*network_bits)(const std::vector<int>& widths, const float* parameters, Examples examples,
                         float* gradient);
};

const SideKernels& side_kernels();

}  // namespace bpk
