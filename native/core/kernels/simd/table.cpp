// One instruction set's entries in the table of kernels.
#include "kernels/kernels.hpp"

#define EACH_KERNEL(X)                                                                         \
  X(checksum)                                                                                  \
  X(decode_blocks)                                                                             \
  X(count_symbols)                                                                             \
  X(encode_blocks)                                                                             \
  X(lift)                                                                                      \
  X(split_rows) X(merge_rows) X(quantise_coefficients) X(restore_coefficients) X(drop_ones)    \
      X(scale_errors) X(added_misses) X(add_ripple) X(inpaint) X(sample_cells)                 \
          X(weighted_products) X(solve_greedily) X(find_extremes) X(find_interior) X(quantise) \
              X(reconstruct) X(check) X(draw_pairs) X(place_lattice) X(load_bytecode)          \
                  X(load_network)

namespace bpk::BOUNDPACK_ISA {

#define DECLARE(name) std::remove_pointer_t<decltype(Kernels::name)> name;
EACH_KERNEL(DECLARE)

#define ENTRY(name) name,
extern const Kernels kKernels = {EACH_KERNEL(ENTRY)};

}  // namespace bpk::BOUNDPACK_ISA
