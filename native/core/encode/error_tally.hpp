// Sums errors cell by cell, for the ways of coding that no kernel checks.
#pragma once

#include <cfloat>

#include "encode/bias.hpp"
#include "encode/goal.hpp"
#include "format/part.hpp"

namespace bpk {

class ErrorTally {
 public:
  // No value is larger than `magnitude`.
  ErrorTally(const Goal& goal, double magnitude)
      : goal_(goal), unit_(std::max(goal.at(magnitude), DBL_MIN)) {}

  void add(double value, double error, double weight = 1) {
    const double scaled = error / unit_;
    sum_ += weight * scaled, squares_ += weight * scaled * scaled, cells_ += weight;
    bounds_ += weight * (goal_.at(value) / unit_);
    largest_ = std::max(largest_, std::abs(error));
    if (error && goal_.measure == BPK_POINTWISE_ERROR && !goal_.floor)
      share_ = std::max(share_, std::abs(error / value));
  }

  void add(const ErrorTally& other) {
    sum_ += other.sum_, squares_ += other.squares_, bounds_ += other.bounds_,
        cells_ += other.cells_;
    largest_ = std::max(largest_, other.largest_), share_ = std::max(share_, other.share_);
  }

  double cells() const { return cells_; }
  double sum() const { return sum_ * unit_; }
  // The mean error, over what is allowed.
  double bias_load() const {
    return sum_ ? std::abs(sum_) / (allowed_bias(int64_t(cells_)) * bounds_) : 0;
  }
  // Whether the mean error is small enough, and under such a goal the RMSE too.
  bool holds() const {
    return bias_load() <= 1 && (goal_.measure != BPK_RMSE || squares_ <= cells_ * (1 - 1e-9));
  }
  BoundViolations findings() const {
    BoundViolations found;
    found.largest = largest_, found.largest_share = share_,
    found.root_squares = Exact(std::sqrt(squares_)) * unit_;
    return found;
  }

 private:
  Goal goal_;
  double unit_;
  double sum_ = 0, squares_ = 0, bounds_ = 0, cells_ = 0, largest_ = 0, share_ = 0;
};

inline MeasuredErrors measured_errors(const BoundViolations& found, int64_t cells) {
  const double rms = (found.root_squares / std::sqrt(double(cells ? cells : 1))).double_below();
  const double largest = std::min(found.largest, DBL_MAX);
  return {uint64_t(cells), largest, std::min(rms, largest), found.largest_share};
}

// Of two cells of one type: exact for integers below 2^53 apart, and else rounded to nearest.
inline double error_between(uint64_t value, uint64_t decoded, CellType type) {
  return (from_pattern(decoded, type) - from_pattern(value, type)).to_double();
}

}  // namespace bpk
