// One instruction set's entries in the table of image kernels.
#include "image/kernels.hpp"

#define EACH_IMAGE_KERNEL(X) \
  X(decode_latents) X(add_symbols) X(features) X(prefilter) X(upsample) X(synthesize)

namespace bpk::BOUNDPACK_ISA::image {

using bpk::image::ImageKernels;

#define DECLARE_IMAGE_KERNEL(name) std::remove_pointer_t<decltype(ImageKernels::name)> name;
EACH_IMAGE_KERNEL(DECLARE_IMAGE_KERNEL)

#define IMAGE_ENTRY(name) name,
extern const ImageKernels kImageKernels = {EACH_IMAGE_KERNEL(IMAGE_ENTRY)};

}  // namespace bpk::BOUNDPACK_ISA::image
