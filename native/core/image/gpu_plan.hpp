// The buffers and launches that decode an image on a GPU, for Python and for JavaScript.
//
// Every kernel takes four buffers: the image's words, the working memory, a result, and the first
// model_bytes() of the words again, as a uniform. The result is a target for "pixels", and
// otherwise one word that starts at zero, and stays so unless a lane is damaged.
// src/boundpack/image/kernels/ has the kernels.
#pragma once

#include "image/gpu_words.hpp"

namespace bpk::image {

constexpr int kGroupCells = 256;     // in a workgroup of the kernels that take a lane for each
constexpr int kUsualStripRows = 64;  // the most for "latents"; "tall_latents" takes any

struct GpuLimits {
  int64_t buffer_bytes;  // that a kernel can reach through one buffer; at most 2^31
  int64_t work_bytes;    // to take, unless one tile needs more
  int64_t trips;         // of all of a kernel's loops together, before the driver ends them
};

// A buffer that holds some or all of the pixels. All but `channels` count bytes.
struct PixelTarget {
  int64_t channels;
  int64_t offset;  // of the crop's first sample, which may lie outside the buffer
  int64_t row_stride, column_stride, channel_stride;
  int64_t size;
};

struct GpuLaunch {
  const char* kernel;
  int target;  // or -1
  int64_t groups;
  // The first tile; the grid, level or refinement that it works on; and the kernel's own.
  std::vector<uint32_t> arguments;
};

// The tiles that the crop touches go in batches, which share the working memory.
class GpuPlan {
 public:
  // The stream must outlive it.
  GpuPlan(const Stream& stream, Crop crop, const GpuLimits& limits);

  // Whether the buffers are within the limits. Otherwise there are no batches.
  bool fits() const { return batch_tiles_ > 0; }
  int64_t batches() const;
  int64_t work_bytes() const { return 4 * batch_tiles_ * facts_.work_words; }
  int64_t model_bytes() const { return 4 * place_of_layers(kLayerKinds); }
  // Any alpha and palette layer are decoded for them, on the CPU.
  std::vector<int32_t> words(Budget budget, Workers& workers) const {
    return gpu_words(stream_, crop_, budget, workers);
  }
  // To be run in turn.
  std::vector<GpuLaunch> launches(int64_t batch, const std::vector<PixelTarget>& targets) const;

 private:
  const Stream& stream_;
  const Crop crop_;
  const Facts facts_;
  const int64_t tiles_;
  int64_t batch_tiles_ = 0;
  int most_steps_;  // of the wavefront, in one launch
};

}  // namespace bpk::image
