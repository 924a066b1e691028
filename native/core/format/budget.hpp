// The memory that a stream may demand of a reader.
#pragma once

#include "base/errors.hpp"

namespace bpk {

// Three quarters are for any one part: its descriptor, its fetched bytes and its scratch. The rest
// is four shares, for what is held of many small parts at a time: the cache, the descriptors that
// wait, the bytes of a round, and the threads' scratch.
struct Budget {
  int64_t limit;

  int64_t share() const { return limit / 16; }
  void hold_part_to(int64_t bytes) const {
    if (bytes > limit - limit / 4)
      fail(BPK_LIMIT, "reading the stream would take " + with_commas(capped_sum(bytes, bytes / 3)) +
                          " bytes of working memory or more, past the limit of " +
                          with_commas(limit));
  }
};

// Counts what a descriptor's lists will take, before they are read.
class Allowance {
 public:
  // The most for one number of a list, with all that is derived from it.
  static constexpr int64_t kMaxNumberBytes = 96;
  // More than the bands, grid and changes to the tables of any part take.
  static constexpr int64_t kFixedBytes = 1 << 16;

  Allowance(Budget budget, int64_t frame_size)
      : budget_(budget), frame_bits_(8 * frame_size), taken_(kFixedBytes + frame_size) {}

  void take(int64_t numbers, int64_t bytes_each) {
    // Each takes a bit, so a longer list is damage, which the Reader names.
    if (numbers <= frame_bits_) budget_.hold_part_to(taken_ += numbers * bytes_each);
  }
  int64_t taken() const { return taken_; }
  static int64_t most_for(int64_t frame_size) {
    return kFixedBytes + frame_size * (1 + 8 * kMaxNumberBytes);
  }

 private:
  const Budget budget_;
  const int64_t frame_bits_;
  int64_t taken_;
};

}  // namespace bpk
