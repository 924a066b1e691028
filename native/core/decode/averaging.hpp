// Adds up the cells of each block of an overview, in an order that no thread count changes.
#pragma once

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "format/header.hpp"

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
  const uint8_t* marks = nullptr;  // not zero where one is missing
  // Of the cells that each stands for. Without them, it is all of its block within the region.
  const double* counts = nullptr;
};

// For some blocks, in C order. A mean is a sum over its weight, and is missing if that is 0.
struct Sums {
  static constexpr int64_t kCellBytes = 16;

  Region blocks;
  Array<double> sums, weights;

  Sums() = default;
  // Of zeros.
  explicit Sums(Region blocks);
};

// `shifts` are no less than the samples' own. The array's `shape` sets the weights' scale.
Sums add_up(const KnownCells& samples, const Shape& shifts, const Shape& shape, Workers& workers);

}  // namespace bpk
