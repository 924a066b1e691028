// Finds the slices of a part that are copies of others, and takes the distinct ones out.
#pragma once

#include "encode/input.hpp"
#include "format/repeats.hpp"

namespace bpk {

class Repetition {
 public:
  // None unless much of the part is repeats.
  static std::optional<Repetition> find(const Input& part, Workers& workers);

  const Repeats& repeats() const { return repeats_; }
  // On the host.
  const Input& distinct() const { return distinct_; }
  // For each of the four axes. A distinct cell occurs as often as the product of its four.
  std::array<std::vector<int32_t>, 4> multiplicities(const AxisMap& axes) const;

 private:
  void take_distinct(size_t axis, Workers& workers);

  Shape shape_;
  Repeats repeats_;
  Input distinct_;
};

}  // namespace bpk
