// A band of integers cut into blocks, and the order in which 32 lanes visit a block's cells.
// docs/format.md defines both.
#pragma once

#include <vector>

#include "cells.hpp"
#include "lanes.hpp"

namespace BOUNDPACK_ISA {

constexpr int kLanes = 32;
constexpr int kSkew = 2;  // steps by which each lane trails the one before
constexpr int kWidestVolume = 128;
constexpr int kMostTaps = 24;
constexpr int kContexts = 80;
constexpr int kSymbols = 63;
constexpr int kSymbolStride = 64;
constexpr int kDirect = 16;  // tokens up to this size carry no bits of their own
constexpr int kEscape = 31;
constexpr int kProbabilityBits = 15;
constexpr uint32_t kStateFloor = 1u << 16;

// A table has 32 entries for each octave of (slot + 32). Rare symbols have the first slots, where
// entries are fine, and most look-ups fall on the last few entries, which stay in cache.
// An entry is token << 26 | (raw bits follow) << 25 | the symbol's first entry << 15 |
// (2^15 - frequency), so that an entry of zero leaves a state as it is.
constexpr int kEntries = 320;
constexpr int kEntryStride = kEntries + 1;  // the last 32 slots start a new octave
constexpr int32_t kHasBits = 1 << 25;
constexpr int kFractionLevels = 14;      // a context is 4 * level + fraction, below this level
constexpr int kIdleContext = kContexts;  // for lanes with nothing to code; its table does nothing
constexpr int32_t kIdleCode = 1 << kProbabilityBits;
constexpr int kShiftedContext = 72;  // from here on, a residual's low bits bypass the tables

inline int entry_of(int slot) {
  const int octave = bit_length(slot + 32) - 6;
  return 32 * octave + ((slot + 32) >> octave) - 32;
}

inline int first_slot(int entry) { return ((32 + entry % 32) << entry / 32) - 32; }

struct Tap {
  int dz, dy, dx;
  int32_t weight;
};

enum class Layout { kLine, kSheet, kVolume };

struct Band {
  Tiling blocks;
  int32_t low, high;  // every value lies in this range
  bool anchored;      // whether taps see differences from a neighbour, or plain values
  int precision;      // fraction bits of the predictor's weights
  std::vector<Tap> taps;

  Layout layout() const {
    return blocks.tile[1] > 1   ? Layout::kVolume
           : blocks.tile[2] > 1 ? Layout::kSheet
                                : Layout::kLine;
  }
  uint32_t span() const { return uint32_t(high) - uint32_t(low); }
  // A narrow band's model fits 16 bits.
  bool narrow() const { return span() < 1 << 13; }
  int32_t residual_cap() const { return narrow() ? 511 : 1 << 23; }
  int packed_bits() const { return bit_length(span()); }
  int escape_bits() const { return std::min(31, bit_length(span() - 1)); }
};

// One row of a band's index. No words: every cell is the seed. No states: plain bit packing.
struct BlockRecord {
  int64_t start, words, states, seed;
};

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

// Value q stands for q * step, moved `bias` further from zero.
struct Quantiser {
  int32_t step, bias;

  int32_t restore(int32_t q) const { return q * step + (q > 0 ? bias : 0) - (q < 0 ? bias : 0); }
  Ints restore(Ints q) const { return q * step + ((q > 0) & bias) - ((q < 0) & bias); }
};

// Decodes the cells of the window at `start` into `out`. `holes` covers the same window, which
// must then hold whole blocks.
void decode_blocks(const Band& band, const int32_t* entries, const uint8_t* payload,
                   int64_t payload_bytes, const BlockRecord* index, const Index& start,
                   Cells<const uint8_t> holes, Quantiser quantiser, Cells<int32_t> out);

// A block's seed, and whether any cell differs from that.
std::pair<int32_t, bool> find_seed(const Band& band, Cells<const int32_t> values,
                                   Cells<const uint8_t> holes, const Index& origin,
                                   const Index& extent);

// Adds the numbered blocks' symbols to `histogram`; returns how many raw bits go with them.
int64_t count_symbols(const Band& band, Cells<const int32_t> values, Cells<const uint8_t> holes,
                      int64_t first, int64_t stop, int64_t stride, int64_t* histogram);

// The fewest non-zero residuals for which a block gets 16 or 32 states, and the most cells and
// non-zero residuals for which it gets one. Otherwise it gets 8.
struct StateRule {
  int64_t sixteen_from, thirty_two_from, single_cells, single_until;
};

// Without `codes`, every block that is not constant is packed.
std::vector<uint16_t> encode_blocks(const Band& band, const int32_t* codes, StateRule rule,
                                    Cells<const int32_t> values, Cells<const uint8_t> holes,
                                    int64_t first, int64_t stop, BlockRecord* index);

}  // namespace BOUNDPACK_ISA
