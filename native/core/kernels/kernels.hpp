// The loops over cells. They alone are built for each instruction set, and every build gives the
// same bits. Unless it says otherwise, a window's rows are contiguous.
#pragma once

#include <optional>
#include <vector>

#include "base/cells.hpp"
#include "format/band.hpp"
#include "format/grid.hpp"
#include "kernels/checking.hpp"
#include "kernels/placement.hpp"
#include "kernels/program.hpp"
#include "kernels/rerounding.hpp"

namespace bpk {

// Groups of four cells: for each tap, then for the cell itself, four differences from the anchor.
struct Samples {
  int taps;
  Array<int32_t> groups;           // with room for more
  int64_t visited = 0;             // cells looked at, the flat ones that were left out included
  std::vector<uint8_t> at_edge{};  // for each group, whether its block lacks some of the taps

  int64_t cells() const { return 4 * int64_t(at_edge.size()); }
};

// The fewest non-zero residuals for which a block gets 16 or 32 states, and the most cells and
// non-zero residuals for which it gets one. Otherwise it gets 8.
struct StateRule {
  int64_t sixteen_from, thirty_two_from, single_cells, single_until;
};

// What counting found in a block, so that writing it need not predict its cells again.
using KeptAnalysis = std::shared_ptr<const void>;

using Holes = Cells<const uint8_t>;

struct Kernels {
  uint32_t (*checksum)(const uint8_t* data, int64_t size, uint32_t seed);

  // Decodes the cells of the window at `start` into `out`. `holes` covers the same window, which
  // must then hold whole blocks.
  void (*decode_blocks)(const Band& band, const int32_t* entries, const uint8_t* payload,
                        int64_t payload_bytes, const BlockRecord* index, const Index& start,
                        Holes holes, Quantiser quantiser, Cells<int32_t> out);
  // Adds the numbered blocks' symbols to `histogram`; returns how many raw bits go with them.
  // `kept`, unless it is null, has a place for each block of the band.
  int64_t (*count_symbols)(const Band& band, Cells<const int32_t> values, Holes holes,
                           int64_t first, int64_t stop, int64_t stride, int64_t* histogram,
                           KeptAnalysis* kept);
  // Without `codes`, every block that is not constant is packed.
  std::vector<uint16_t> (*encode_blocks)(const Band& band, const int32_t* codes, StateRule rule,
                                         Cells<const int32_t> values, Holes holes, int64_t first,
                                         int64_t stop, KeptAnalysis* kept, BlockRecord* index);

  // Lifts along z or y, in place. The samples at even places are `low`, the others `high`.
  void (*lift)(Cells<int32_t> low, Cells<int32_t> high, int axis, bool inverse);
  // Transforms along x.
  void (*split_rows)(Cells<const int32_t> rows, Cells<int32_t> low, Cells<int32_t> high);
  // The inverse, for the columns from `first` on that fit in `rows`.
  void (*merge_rows)(Cells<const int32_t> low, Cells<const int32_t> high, int64_t first,
                     Cells<int32_t> rows);
  // Replaces c by sign(c) * floor(|c| / step + rounding); returns the least and greatest result.
  // `rests`, if there are any, get what is left of c / step.
  std::array<int32_t, 2> (*quantise_coefficients)(Cells<int32_t> band, int32_t step, float rounding,
                                                  Cells<int8_t> rests);
  void (*restore_coefficients)(Cells<int32_t> band, Quantiser quantiser);
  // A one becomes a zero if its rest, away from zero, is below least[its neighbours' summed sizes].
  void (*drop_ones)(Cells<int32_t> band, Cells<int8_t> rests, const int8_t* least);
  // The differences times `scale`, up to a size of `most`, which holes get too.
  void (*scale_errors)(Cells<const int32_t> decoded, Cells<const int32_t> wanted, Holes holes,
                       float scale, int16_t most, Cells<int16_t> errors);
  // What the ripple would add to the sum of the errors' sizes, each clamped to [safe, missed].
  int64_t (*added_misses)(const Ripple& ripple, int16_t safe, int16_t missed);
  void (*add_ripple)(const Ripple& ripple);
  // Fills the holes of each plane smoothly, with a sweep of relaxation at each level but the
  // finest. Planes with nothing but holes are left as they are.
  void (*inpaint)(Cells<int32_t> values, Holes holes);

  // For the band's taps, whose weights do not count.
  Samples (*sample_cells)(const Band& band, Cells<const int32_t> values, Holes holes,
                          int64_t wanted);
  // The (taps + 1)^2 sums of products. A cell counts 1 / (floor + scale)^2. With `weights`, the
  // scale is that of its group's errors; without, that of its surroundings' differences.
  void (*weighted_products)(const Samples& samples, const double* weights, double floor,
                            double* products);
  // Least squares over at most `most_taps` taps, each of which cuts the squared error by at least
  // `least_gain` of what is left. Returns the error left.
  double (*solve_greedily)(const double* products, int taps, int most_taps, double least_gain,
                           double* weights);

  // None if every cell is a hole.
  std::optional<Extremes> (*find_extremes)(char kind, int size, Cells<const void> values,
                                           Holes holes);
  Interior (*find_interior)(char kind, int size, Cells<const void> values, Holes holes,
                            uint64_t lowest, uint64_t highest);
  void (*quantise)(const Grid& grid, const Rounding& rounding, Cells<const void> values,
                   Words<int32_t> words);
  // `out` may have any strides. Class c > 0 stands for palette[c - 1].
  void (*reconstruct)(const Grid& grid, Words<const int32_t> words, Cells<const int8_t> corrections,
                      Cells<const uint8_t> classes, const std::vector<uint64_t>& palette,
                      Cells<void> out);
  // Compares the window at `start` with what it decodes to, and lists the fixes that it needs.
  Findings (*check)(const Grid& grid, Words<const int32_t> words, Cells<const void> values,
                    Holes holes, const Tolerance& tolerance, const Tiling& tiles,
                    const Index& start);

  // Copies up to `count` cells that are no holes, spread evenly but in step with no period, and
  // beside each the next one along x, or itself again. Returns how many.
  int64_t (*draw_pairs)(int size, Cells<const void> values, Holes holes, int64_t count, void* cells,
                        void* neighbours);
  // `heights` and `neighbours` are pairs. Cells that are not `free` will have no error.
  std::optional<Placement> (*place_lattice)(const double* heights, const double* neighbours,
                                            const uint8_t* free, int64_t count,
                                            const Demands& demands);

  // It throws unless the code stays within its memory.
  std::shared_ptr<const Program> (*load_bytecode)(Bytecode code);
  // The shipped network's program, written out: faster than its bytecode, and the same to the bit.
  // A bin is its first value times 16, plus its raw bits.
  std::shared_ptr<const Program> (*load_network)(const int32_t* parameters, const int32_t* logistic,
                                                 const int32_t* bins);
};

enum class InstructionSet { kPortable, kSse4, kAvx2 };

bool is_available(InstructionSet set);
// The best that this processor has, unless a test or a benchmark has chosen another.
InstructionSet instruction_set();
void use_instruction_set(InstructionSet set);

const Kernels& kernels();

}  // namespace bpk
