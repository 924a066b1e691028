// Adds up the cells of each block of an overview, in an order that no thread count changes.
#pragma once

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "decode/left_out.hpp"

namespace bpk {

// Of C order, in cells.
Shape dense_strides(const Shape& shape);

// What is known of a region of the array: a value for each of blocks_of(region, shifts).
struct KnownCells {
  Region region;
  Shape shifts;
  CellType type;
  const void* values;
  Shape strides;                   // in cells, of these three alike
  const uint8_t* marks = nullptr;  // not zero where one is left out
  // Of the cells that each stands for. Without them, it is all of its block within the region.
  const double* counts = nullptr;
  // Whether any may be set apart: by its mark, or by a count of 0 beside a value that is not NaN.
  bool has_apart = false;
};

// For some blocks, in C order. A mean is a sum over its weight.
struct Sums {
  static constexpr int64_t kCellBytes = 24;

  Region blocks;
  Array<double> sums, weights;
  Array<double> apart;  // what a block with no weight shows, or NaN. It may be absent.

  Sums() = default;
  // Of zeros.
  Sums(Region blocks, bool has_apart);

  // NaN if it is missing.
  double shown(int64_t block) const {
    const double weight = weights.data[block];
    return weight ? sums.data[block] / weight : apart ? apart.data[block] : NAN;
  }
};

// `shifts` are no less than the samples' own. The array's `shape` sets the weights' scale.
Sums add_up(const KnownCells& samples, const Shape& shifts, const Shape& shape, Workers& workers);

}  // namespace bpk
