// The order in which 32 lanes visit a block's cells. docs/format.md defines it.
#pragma once

#include "format/tables.hpp"
#include "kernels/kernels.hpp"
#include "lanes.hpp"

namespace bpk::BOUNDPACK_ISA {

// Lane l meets cell x of its row in pass p at step p * period + kSkew * l + x.
struct Schedule {
  Layout layout;
  int height;  // of the block
  int width, rows, lanes, period, cells, steps;
  alignas(32) int32_t end[kLanes]{};  // the step after each lane's last cell

  Schedule(Layout layout, const Index& extent) : layout(layout), height(int(extent[2])) {
    cells = int(extent[1] * extent[2] * extent[3]);
    width = layout == Layout::kLine ? std::max(256, int(ceil_div(cells, kLanes))) : int(extent[3]);
    rows = int(ceil_div(cells, width));
    lanes = layout == Layout::kVolume ? height : std::min(rows, kLanes);
    period = layout == Layout::kVolume  ? std::max(width + 2, 4)
             : layout == Layout::kSheet ? std::max(width + 3, kSkew * kLanes)
                                        : width;
    for (int row = std::max(0, rows - lanes); row < rows; ++row)
      end[row % lanes] = first_step(row) + length(row);
    steps = *std::max_element(end, end + kLanes);
  }

  int first_step(int row) const { return row / lanes * period + kSkew * (row % lanes); }
  int length(int row) const { return std::min(width, cells - row * width); }

  // Lanes' rows lie this far apart in a series: no power of two, to spread the cache sets.
  int series_stride() const { return (steps + 63) / 64 * 64 + 32; }

  // Calls visit(z, y, x, length, place in a series) for each row, x being where it starts.
  template <class Visit>
  void each_row(Visit visit) const {
    const int stride = series_stride();
    for (int row = 0, pass = 0; row < rows; ++pass)
      for (int lane = 0; lane < lanes && row < rows; ++lane, ++row)
        visit(layout == Layout::kVolume ? pass : 0,
              layout == Layout::kVolume  ? lane
              : layout == Layout::kSheet ? row
                                         : 0,
              layout == Layout::kLine ? row * width : 0, length(row),
              lane * stride + pass * period + kSkew * lane);
  }
};

inline int64_t packed_words(const Band& band, const Schedule& schedule) {
  return ceil_div(int64_t(schedule.cells) * band.packed_bits(), 16);
}

INLINE int32_t restored(Quantiser by, int32_t q) {
  return q * by.step + (q > 0 ? by.bias : 0) - (q < 0 ? by.bias : 0);
}
INLINE Ints restored(Quantiser by, Ints q) {
  return q * by.step + ((q > 0) & by.bias) - ((q < 0) & by.bias);
}

// A block's seed, and whether any cell differs from that.
std::pair<int32_t, bool> find_seed(const Band& band, Cells<const int32_t> values,
                                   Cells<const uint8_t> holes, const Index& origin,
                                   const Index& extent);

}  // namespace bpk::BOUNDPACK_ISA
