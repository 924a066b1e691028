// Picks the kernels for this processor.
#include <atomic>

#include "kernels/kernels.hpp"

namespace bpk {
namespace portable {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}

namespace {

std::atomic<InstructionSet>& chosen() {
  static std::atomic<InstructionSet> set{
      is_available(InstructionSet::kAvx2) ? InstructionSet::kAvx2 : InstructionSet::kPortable};
  return set;
}

}  // namespace

bool is_available(InstructionSet set) {
#ifdef BOUNDPACK_HAS_AVX2
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("popcnt")) return true;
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
  return portable::kKernels;
}

}  // namespace bpk
