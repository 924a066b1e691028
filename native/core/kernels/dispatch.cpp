// Picks the kernels for this processor.
#include <atomic>

#include "kernels/kernels.hpp"

namespace bpk {
namespace portable {
extern const Kernels kKernels;
}
namespace sse4 {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}

namespace {

std::atomic<InstructionSet>& chosen() {
  static std::atomic<InstructionSet> set{is_available(InstructionSet::kAvx2) ? InstructionSet::kAvx2
                                         : is_available(InstructionSet::kSse4)
                                             ? InstructionSet::kSse4
                                             : InstructionSet::kPortable};
  return set;
}

}  // namespace

bool is_available(InstructionSet set) {
#ifdef BOUNDPACK_HAS_SSE4
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("popcnt")) return set == InstructionSet::kPortable;
  if (set == InstructionSet::kSse4) return __builtin_cpu_supports("sse4.2");
#endif
#ifdef BOUNDPACK_HAS_AVX2
  if (set == InstructionSet::kAvx2) return __builtin_cpu_supports("avx2");
#endif
  return set == InstructionSet::kPortable;
}

InstructionSet instruction_set() { return chosen().load(std::memory_order_relaxed); }

void use_instruction_set(InstructionSet set) {
  require(is_available(set), "this processor lacks that instruction set");
  chosen() = set;
}

const Kernels& kernels() {
#ifdef BOUNDPACK_HAS_AVX2
  if (instruction_set() == InstructionSet::kAvx2) return avx2::kKernels;
#endif
#ifdef BOUNDPACK_HAS_SSE4
  if (instruction_set() == InstructionSet::kSse4) return sse4::kKernels;
#endif
  return portable::kKernels;
}

}  // namespace bpk
