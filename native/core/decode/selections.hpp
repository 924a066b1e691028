// Many selections of one rank. There may be millions, so they lie side by side in memory.
#pragma once

#include "decode/selection.hpp"
#include "format/budget.hpp"

namespace bpk {

class Selections {
 public:
  struct Target {
    char* data;
    uint8_t* mask;
  };

  explicit Selections(size_t rank) : rank_(rank) {}
  explicit Selections(const Selection& only) : Selections(only.sides.size()) { add(only); }
  // Holds the arguments of bpk_read_many_begin to the stream, and leaves out what is empty.
  static Selections of(const Header& header, const bpk_slice* slices, const bpk_array* batches,
                       size_t batch_count, Budget budget);

  size_t rank() const { return rank_; }
  size_t size() const { return targets_.size(); }
  const Side* sides(size_t number) const { return sides_.data() + number * rank_; }
  const Target& target(size_t number) const { return targets_[number]; }
  // Into memory that the caller can use again.
  void get(size_t number, Selection& selection) const;
  // That so many take, with what a read keeps about each.
  int64_t bytes_for(int64_t count) const {
    return capped_product(count, int64_t(rank_ * sizeof(Side) + 3 * sizeof(Target)));
  }

  void reserve(size_t count) { sides_.reserve(count * rank_), targets_.reserve(count); }
  void add(const Selection& selection);
  // Moves what one takes from index `at` on to a new one at the end. Neither may be left empty.
  void cut(size_t number, size_t axis, int64_t at);

 private:
  size_t rank_;
  std::vector<Side> sides_;
  std::vector<Target> targets_;
};

}  // namespace bpk
