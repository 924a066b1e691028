// What a wavelet coefficient of one adds to the cells around it.
#pragma once

#include "format/pyramid.hpp"

namespace bpk {

// For each halving of an axis on the way to a band, whether the high half was taken.
using Halvings = std::vector<bool>;

// For each band, and each of the four axes.
std::vector<std::array<Halvings, 4>> halvings_of(const Pyramid& pyramid);

// Of a band's coefficients along one axis. The faint tails are cut off.
class Responses {
 public:
  Responses(int64_t length, const Halvings& halvings);

  // Cells on either side of the centre.
  static int64_t reach_of(const Halvings& halvings);

  int64_t reach() const { return reach_; }
  // Within this of the centre lies nearly all of a response.
  int64_t core() const { return core_; }
  int64_t centre(int64_t index) const { return index * spacing_ + offset_; }
  // From `reach` cells before the centre, padded to whole ripples. It is zero beyond the axis.
  const int16_t* of(int64_t index) const { return &weights_[size_t(index * width_)]; }
  int64_t width() const { return width_; }
  const std::vector<int16_t>& weights() const { return weights_; }

 private:
  int64_t spacing_, offset_, reach_, core_, width_;
  std::vector<int16_t> weights_;
};

}  // namespace bpk
