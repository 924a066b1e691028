// Turns values into bands of integers by a plan, and checks what they will decode to.
#pragma once

#include "encode/exact.hpp"
#include "encode/layers.hpp"
#include "encode/pins.hpp"
#include "encode/plan.hpp"

namespace bpk {

// A part's cells, or a sample of them. Those of class c > 0 are special: they are skipped, and
// stand for palette[c - 1]. Rows are contiguous, and an array with no owner must outlive this.
struct PartCells {
  CellType type;
  Array<const void> values;
  Array<const uint8_t> classes;  // absent if no cell is special
  BlockLimit block_limit;
  std::vector<PinnedRange> pins;
  std::vector<uint64_t> palette;

  // With a class for each of these values, given as bit patterns. Zero stands for both zeros.
  PartCells with_special(const std::vector<uint64_t>& patterns, Workers& workers) const;
};

// Places count cells tile by tile, and both lists are sorted by them.
struct BoundViolations {
  struct Patch {
    int64_t place, amount;
  };

  Index tile{};
  double largest = 0, largest_share = 0;
  Exact root_squares;  // the root of the summed squared errors
  Exact error_sum;
  Numbers corrections;  // place << 8 | amount as a byte
  std::vector<Patch> patches;
  // Under relative or rewritable limits: the cells that change, and their summed magnitudes.
  int64_t moved = 0;
  Exact magnitudes;
};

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

 private:
  Plan plan_;
  PartCells cells_;
  Workers& workers_;
  Grid grid_;
  std::optional<Pyramid> pyramid_;
  std::vector<BandInput> bands_;
};

}  // namespace bpk
