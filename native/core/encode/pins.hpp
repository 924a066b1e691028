// The cells that an error bound alone would not protect: zeros, dry cells and lone extremes.
#pragma once

#include "encode/part_statistics.hpp"

namespace bpk {

// The cells from `lowest` to `highest` decode to `value`, or to themselves.
struct ValuePin {
  Number lowest, highest, value;
  bool lone = false;              // whether the value is an end of the range that stands apart
  std::optional<Number> fence{};  // where the clamp keeps all other cells from such an end

  bool covers(Number cell) const { return lowest <= cell && cell <= highest; }
  // For the kernels.
  Pin patterns(CellType type) const;
  // The nearest point that decodes to the value, if only by the clamp.
  std::optional<int32_t> point_on(const Grid& grid) const;
};

using Pins = std::vector<ValuePin>;

// The lowest and highest value, where they stand apart from the rest by more than the bound.
Pins lone_ends(const PartStatistics& statistics, double bound, bool relative = false);
// For an RMSE, which would let other cells stray to a lone end. That may well be a fill.
ValuePin fenced(const PartStatistics& statistics, ValuePin pin);
// Adds a pin for zeros. Where the values end at zero, as rain does, it covers those next to it.
Pins with_zero_pin(const PartStatistics& statistics, double bound, Pins lone);

// Whether too many cells have the pin's value to patch them one by one.
bool is_frequent(const PartStatistics& statistics, const ValuePin& pin);
// Whether it covers so many cells that they are a region of their own.
bool is_region(const PartStatistics& statistics, const ValuePin& pin);
// The value that a lattice should hold, since many cells have it or are pinned to it.
// A lone extreme needs none: it gets a point of its own, beyond the clamp.
std::optional<Number> anchor_of(const PartStatistics& statistics, const Pins& pins);

// With its ends drawn in: to a fence, or from just beyond zero so that dry cells reach it.
Grid clamped(Grid grid, const Pins& pins);

}  // namespace bpk
