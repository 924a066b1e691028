// Picks the image kernels for this processor.
#include "image/kernels.hpp"
#include "kernels/kernels.hpp"

namespace bpk {
namespace portable::image {
extern const bpk::image::ImageKernels kImageKernels;
}
namespace avx2::image {
extern const bpk::image::ImageKernels kImageKernels;
}

const image::ImageKernels& image::image_kernels() {
#ifdef BOUNDPACK_HAS_AVX2
  if (instruction_set() == InstructionSet::kAvx2) return avx2::image::kImageKernels;
#endif
  return portable::image::kImageKernels;
}

}  // namespace bpk
