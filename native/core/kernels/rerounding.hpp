// What the kernels and the encoder share about changing wavelet coefficients once they are rounded.
#pragma once

#include "base/cells.hpp"

namespace bpk {

constexpr int kRestBits = 6;        // of the fraction of a step that rounding leaves
constexpr int kResponseBits = 14;   // of the fraction of a response
constexpr int kRippleLanes = 16;    // a ripple's width is a multiple of this
constexpr int kMaxCountedSize = 3;  // of a neighbour, when ones are dropped

// Errors are counted in these. From the one to the other an error becomes a miss, since the ripples
// are not exact.
constexpr int kBoundUnits = 256;
constexpr int16_t kSafeError = kBoundUnits * 9 / 10, kMissedError = kBoundUnits * 11 / 10;
// Only coefficients with a rest beyond these are tried. A zero is the less likely to pay.
constexpr int8_t kFarRest = (1 << kRestBits) / 4, kFarRestOfZero = (1 << kRestBits) * 2 / 5;
// Of coefficients. Tiles with another between them touch no cell in common, so they take turns by
// the parities of their places.
constexpr Index kReroundedTile{1, 8, 8, 32};

// Each error changes by `height` times the three responses at its place.
struct Ripple {
  Cells<int16_t> errors;
  const int16_t *along_z, *along_y, *along_x;
  int32_t height;  // below 2^12
};

// Calls visit(x) for the marks that are 1 and not 0. It may read seven more.
template <class Visit>
static void each_marked(const uint8_t* marks, int64_t count, Visit visit) {
  for (int64_t first = 0; first < count; first += 8) {
    uint64_t eight;
    for (std::memcpy(&eight, marks + first, 8); eight; eight &= eight - 1)
      visit(first + __builtin_ctzll(eight) / 8);
  }
}

}  // namespace bpk
