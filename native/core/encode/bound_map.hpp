// A bound for each cell. A tile's cells are sorted into a few levels by it, and each level is a
// part.
#pragma once

#include "encode/input.hpp"

namespace bpk {

// A bound on a mean must hold in each slice, even where all have the same.
enum class EqualSlices { kMerged, kApart };

// Doubles, with length one along the axes that they do not vary on.
class BoundMap {
 public:
  BoundMap() = default;
  // It throws unless all are finite and not negative. `owner` may be null.
  BoundMap(Strided bounds, std::shared_ptr<const void> owner, EqualSlices = EqualSlices::kMerged);

  explicit operator bool() const { return bounds_.data; }
  const Shape& shape() const { return bounds_.shape; }
  double largest() const { return largest_; }
  // In octaves, on average: how far the bounds lie above the least that is not zero.
  double spread() const { return spread_; }
  // Of a region of the array, and of length one where this is.
  Strided window(const Region& region) const;

 private:
  Strided bounds_;
  std::shared_ptr<const void> owner_;
  double largest_ = 0, spread_ = 0;
};

// A cell belongs to the highest level that is within its bound. They rise.
struct BoundLevels {
  std::vector<double> bounds;
  double bits_saved = 0;  // about, for each cell, by not having just one above zero

  // For a window of a map that covers `cells` cells.
  static BoundLevels of(const Strided& window, int64_t cells);
  // A flag for each cell of the window, in C order: whether it belongs to another level.
  Bytes foreign_to(size_t level, const Strided& window) const;
  // With only the lowest above zero.
  BoundLevels fewest() const;
};

}  // namespace bpk
