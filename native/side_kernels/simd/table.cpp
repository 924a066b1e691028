// One instruction set's entries in the table of side kernels.
#include "side_kernels.hpp"

namespace bpk::BOUNDPACK_ISA {

#define DECLARE(name) std::remove_pointer_t<decltype(SideKernels::name)> name;
namespace image {
DECLARE(decode_latents)
DECLARE(add_symbols) DECLARE(features) DECLARE(prefilter) DECLARE(upsample) DECLARE(synthesize)
}  // namespace image
namespace serving {
DECLARE(filter_row) DECLARE(unfilter_row) DECLARE(finish_rows) DECLARE(depth_statistics)
}
DECLARE(network_bits)

extern const SideKernels kSideKernels = {
    image::decode_latents, image::add_symbols,        image::features,     image::prefilter,
    image::upsample,       image::synthesize,         serving::filter_row, serving::unfilter_row,
    serving::finish_rows,  serving::depth_statistics, network_bits};

}  // namespace bpk::BOUNDPACK_ISA
