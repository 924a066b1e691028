// The cells that a plan works on.
#pragma once

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "encode/layout.hpp"
#include "encode/pins.hpp"

namespace bpk {

// A part's cells, or a sample of them. Those of class c > 0 are special: they are skipped, and
// stand for palette[c - 1]. Rows are contiguous, and an array with no owner must outlive this.
struct PartCells {
  CellType type;
  Array<const void> values;
  Array<const uint8_t> classes;  // absent if no cell is special
  BlockLimit block_limit;
  PyramidLimit pyramid_limit;
  Pins pins;
  std::vector<uint64_t> palette;
  std::vector<uint64_t> thresholds{};  // see PartStatistics

  Cells<const void> values_in(const Box& piece) const { return values.window(piece, type.size); }
  // With a class for each of these values, given as bit patterns. Zero stands for both zeros.
  PartCells with_special(const std::vector<uint64_t>& patterns, Workers& workers) const;
};

}  // namespace bpk
