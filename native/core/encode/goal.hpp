// What the errors of one part are held to.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "format/header.hpp"

namespace bpk {

// Just under the root of a half, so that a modulus holds even if it is worked out in float32.
constexpr double kComponentShare = 0.707106;

// What an absolute bound allows each part of a number.
inline double component_bound(const Header& header) {
  return is_complex(header.dtype) ? header.bound * kComponentShare : header.bound;
}

// A bound of 0 is lossless.
struct Goal {
  bpk_mode measure = BPK_ABS_ERROR;  // or BPK_POINTWISE_ERROR or BPK_RMSE
  double bound = 0;
  bool pinned = true;  // whether zeros and lone extremes stay, which a size may leave no room for
  double floor = 0;    // of a pointwise bound
  int version = kFormatVersion;  // the highest that the part may need

  // The bound on one value, or under BPK_RMSE what its mean error is measured against.
  double at(double value) const {
    if (measure != BPK_POINTWISE_ERROR) return bound;
    // A subnormal product may have been rounded up by much of itself.
    return std::max(floor, bound * std::abs(value) - std::numeric_limits<double>::denorm_min());
  }
  Goal scaled(double factor) const {
    return {measure, bound * factor, pinned, floor * factor, version};
  }
};

}  // namespace bpk
