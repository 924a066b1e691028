// One instruction set's entries in the table of kernels.
#include "kernels/kernels.hpp"

// clang-format off
#define EACH_KERNEL(READS, WRITES)                                                                 \
  READS(checksum) READS(decode_blocks) WRITES(count_symbols) WRITES(encode_blocks) READS(lift)     \
  WRITES(split_rows) READS(merge_rows) WRITES(quantise_coefficients) READS(restore_coefficients)   \
  WRITES(drop_ones) WRITES(scale_errors) WRITES(added_misses) WRITES(add_ripple) WRITES(inpaint)   \
  WRITES(sample_cells) WRITES(weighted_products) WRITES(solve_greedily) WRITES(find_extremes)      \
  WRITES(find_interior) WRITES(quantise) READS(reconstruct) WRITES(check) WRITES(draw_pairs)       \
  WRITES(place_lattice) READS(load_bytecode) READS(load_network)
// clang-format on

namespace bpk::BOUNDPACK_ISA {

#define DECLARE(name) std::remove_pointer_t<decltype(Kernels::name)> name;
EACH_KERNEL(DECLARE, DECLARE)

#define ENTRY(name) name,
#ifdef BOUNDPACK_DECODER_ONLY
#define ABSENT(name) nullptr,  // so that the linker drops it
extern const Kernels kKernels = {EACH_KERNEL(ENTRY, ABSENT)};
#else
extern const Kernels kKernels = {EACH_KERNEL(ENTRY, ENTRY)};
#endif

}  // namespace bpk::BOUNDPACK_ISA
