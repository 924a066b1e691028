// Turns values into bands of integers by a plan, and checks what they will decode to.
#pragma once

#include "decode/synthesis.hpp"
#include "encode/device.hpp"
#include "encode/exact.hpp"
#include "encode/layers.hpp"
#include "encode/part_cells.hpp"
#include "encode/plan.hpp"

namespace bpk {

// Places count cells tile by tile, and both lists are sorted by them.
struct BoundViolations {
  struct Patch {
    int64_t place, amount;
  };

  Index tile{};
  double largest = 0, largest_share = 0;
  Exact root_squares;  // the root of the summed squared errors
  Exact error_sum;
  std::vector<uint64_t> corrections;  // place << 8 | amount as a byte
  DenseCorrections resident;          // instead, if the cells lay on a device
  std::vector<Patch> patches;
  // Under relative or rewritable limits: the cells that change, and their summed magnitudes.
  int64_t moved = 0;
  Exact magnitudes;
};

// A piece of a lattice's bands, for the kernels.
template <class Word>
Words<Word> words_of(const Grid& grid, const std::vector<BandInput>& bands, const Box& piece) {
  const auto word = [&](const BandInput& it) { return it.values.Cells<int32_t>::window(piece); };
  return {word(bands[0]), grid.low_bits ? word(bands[1]) : Cells<int32_t>(),
          grid.has_signs() ? word(bands.back()) : Cells<int32_t>()};
}

class Quantised {
 public:
  Quantised(Plan plan, const PartCells& cells, Workers& workers);

  const Plan& plan() const { return plan_; }
  // With the plan's special cells.
  const PartCells& cells() const { return cells_; }
  // As the decoder gets it.
  const Grid& grid() const { return grid_; }
  const std::optional<Pyramid>& pyramid() const { return pyramid_; }
  const std::vector<BandInput>& bands() const { return bands_; }

  // Changes the plan's shift, which only a lattice's bands depend on.
  void shift(double shift);
  // Decodes as a reader will, and lists the misses. This uses up a pyramid's bands.
  BoundViolations verify_bound(const ErrorLimits& limits);
  // After this, it can neither shift nor verify.
  void release_bands() { bands_.clear(), synthesis_.reset(), synthesised_ = {}; }

 private:
  std::optional<Pyramid> pyramid_of_depth(int depth) const;
  Grid decoded_grid() const;
  Rounding rounding() const;
  WordEnds quantise(const Rounding& rule, const Box& piece, Words<int32_t> words,
                    bool measures) const;
  void quantise_lattice();
  void transform();
  RoundedBand round_band(const Leaf& leaf, Array<int32_t> coefficients) const;
  void deepen(std::vector<Array<int32_t>>& bands);
  void synthesise();

  Plan plan_;
  PartCells cells_;
  Workers& workers_;
  Grid grid_;
  std::optional<Pyramid> pyramid_;
  std::vector<BandInput> bands_;
  std::optional<Synthesis> synthesis_;  // of a pyramid's bands, once they are used up
  Array<int32_t> synthesised_;          // instead, on a device
};

}  // namespace bpk
