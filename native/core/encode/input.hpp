// The array to compress, as its owner holds it: of any rank, with any strides and alignment.
#pragma once

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "format/axis_map.hpp"
#include "format/header.hpp"

namespace bpk {

// Strides count bytes. One without data is absent, and so is whatever is made of it.
struct Strided {
  const uint8_t* data = nullptr;
  Shape shape, strides;
  int cell_bytes = 1;

  Strided window(const Region& region) const;
  // On the four axes, with rows that are contiguous and aligned; a copy if it has to be.
  Array<const void> arranged(const AxisMap& axes, Workers& workers) const;
  // In C order, with a cell every `pitch` bytes.
  void copy_to(uint8_t* target, int pitch, Workers& workers) const;
};

struct Input {
  Strided values, mask;

  Input window(const Region& region) const { return {values.window(region), mask.window(region)}; }
};

// The last axis as x, and all others as y.
AxisMap as_rows(const Shape& shape);

}  // namespace bpk
