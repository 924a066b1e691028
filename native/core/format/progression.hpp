// Evenly spaced values, worked out as the programs that make them do.
#pragma once

#include <cmath>

#include "base/bytes.hpp"
#include "base/cells.hpp"
#include "format/grid.hpp"

namespace bpk {

// It takes the grid's place. A cell's term is its point, plus `first`, plus its coordinates times
// the slopes, wrapped to 32 bits. Its value is start + term * step.
struct Progression {
  bool divides = false;          // whether it is term / step
  bool single = false;           // whether that is rounded to float32 before the sum
  uint64_t start = 0, step = 0;  // doubles' bit patterns; for integers, numbers that wrap
  int32_t first = 0;
  Index slopes{};

  // So that no product or quotient is subnormal or infinite, even as a float32.
  static bool is_moderate(double value) {
    return std::abs(value) >= 0x1p-90 && std::abs(value) < 0x1p90;
  }
  uint64_t pattern(int32_t term, CellType type) const;
  // `out` has any strides, and `corner` is where it starts in the part. It skips special cells.
  void fill(const Grid& grid, Cells<const int32_t> points, Cells<const uint8_t> special,
            const Index& corner, Cells<void> out) const;

  void write(Writer& writer) const;
  static Progression read(Reader& reader, CellType type);
};

}  // namespace bpk
