#include "kernels/kernels.hpp"
#include "side_kernels.hpp"

namespace bpk {
namespace portable {
extern const SideKernels kSideKernels;
}
namespace avx2 {
extern const SideKernels kSideKernels;
}

const SideKernels& side_kernels() {
#ifdef BOUNDPACK_HAS_AVX2
  if (instruction_set() == InstructionSet::kAvx2) return avx2::kSideKernels;
#endif
  return portable::kSideKernels;
}

}  // namespace bpk
