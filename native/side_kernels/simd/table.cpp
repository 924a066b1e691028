// One instruction set's entries in the table of side kernels.
#include "side_kernels.hpp"

namespace bpk::BOUNDPACK_ISA {

#define DECLARE(name) std::remove_pointer_t<decltype(SideKernels::name)> name;
namespace serving {
DECLARE(filter_row) DECLARE(unfilter_row) DECLARE(finish_rows) DECLARE(depth_statistics)
}
namespace pixels {
DECLARE(convert_rows)
}
DECLARE(network_bits)

extern const SideKernels kSideKernels = {serving::filter_row,  serving::unfilter_row,
                                         serving::finish_rows, serving::depth_statistics,
                                         pixels::convert_rows, network_bits};

}  // namespace bpk::BOUNDPACK_ISA
