// Along one axis: what the samples of a pyramid's band add to the means of the part's blocks. Its
// weights are a block's own, carried down through the transposed steps of the inverse transform.
#pragma once

#include "base/cells.hpp"
#include "base/workers.hpp"

namespace bpk {

// The way from the part to a band, finest first.
struct Halving {
  int64_t length;  // before it
  bool is_high;
};

// The cells from `start` to `stop` of a part that begins at `origin`, in the array's blocks of
// 2^shift.
struct AxisBlocks {
  int64_t origin, start, stop;
  int shift;

  int64_t count() const { return ((origin + stop - 1) >> shift) - ((origin + start) >> shift) + 1; }
  // Where one begins in the part, or the last ends.
  int64_t edge(int64_t block) const {
    const int64_t lead = (origin + start) & ((int64_t(1) << shift) - 1);
    return std::clamp(start - lead + (block << shift), start, stop);
  }
};

class BandFilter {
 public:
  BandFilter(std::vector<Halving> halvings, bool is_linear, const AxisBlocks& blocks);

  // Of the band: the samples that the blocks need.
  int64_t start() const { return start_; }
  int64_t stop() const { return stop_; }
  bool changes_nothing() const { return halvings_.empty(); }
  // From those samples along `axis` to the blocks.
  template <class Sample>
  Array<double> apply(Cells<const Sample> samples, int axis, Workers& workers) const;

 private:
  struct Taps {
    int64_t first;
    std::vector<double> weights;
  };
  struct Output {
    int32_t first, count, place;  // of its samples in the band, and of its weights
  };

  Taps taps_of(int64_t start, int64_t stop) const;
  std::vector<Output> outputs(std::vector<double>& weights) const;

  std::vector<Halving> halvings_;
  bool is_linear_;
  AxisBlocks blocks_;
  int64_t start_, stop_;
};

}  // namespace bpk
