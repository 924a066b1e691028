// How hard the encoder tries.
#pragma once

#include <cstdint>

namespace bpk {

struct Effort {
  bool search;                // whether plans compete on a sample; if not, the lattice is used
  int taps;                   // the most that a predictor gets
  int rounds;                 // of reweighting its fit
  int64_t cells_per_sample;   // for that fit
  int64_t counted_cells;      // the most that tables are fitted on
  int64_t samples = 16000;    // the most for a predictor's fit
  int detail_taps = 14;       // the nearest, which alone are tried on wavelet details
  double tap_bits = 0.004;    // that a tap must save on each cell, to pay for its time
  bool thorough = false;      // whether whole encodings compete, and a network is fitted
  bool quick_blocks = false;  // whether small blocks get more rANS states, for the sake of reads
};

inline constexpr Effort kFastEffort{false, 8, 2, 256, 1 << 18};
inline constexpr Effort kDefaultEffort{true, 14, 4, 32, 1 << 19};
inline constexpr Effort kBestEffort{true, 22, 6, 8, 1 << 27, 64000, 22, 0, true};

}  // namespace bpk
