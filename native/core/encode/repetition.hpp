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
  const Input& distinct() const { return distinct_; }
  // How often each distinct cell occurs, as int32.
  Array<const void> multiplicities(const AxisMap& axes, Workers& workers) const;

 private:
  void take_distinct(size_t axis, Workers& workers);

  Shape shape_;
  Repeats repeats_;
  Input distinct_;
  std::shared_ptr<void> owners_[3];
};

}  // namespace bpk
