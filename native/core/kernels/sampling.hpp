// Which of a band's cells its predictor is fitted on: short runs, spread evenly.
#pragma once

#include "format/band.hpp"

namespace bpk {

constexpr int kGroup = 4;                // cells that are sampled together
constexpr int kSideBySide = 2 * kGroup;  // in a run

struct SampledGroup {
  uint32_t batch, z, y;
  int32_t x;
  int32_t inner, stop;  // its first column within the block, and the block's width
  uint32_t present;     // a bit for each tap whose row lies in the block
  bool at_edge;         // whether the block lacks some of the taps
};

class SampledRuns {
 public:
  SampledRuns(const Band& band, int64_t wanted)
      : taps_(band.taps),
        columns_(band.blocks.shape[kX]),
        groups_(columns_ < kSideBySide ? 1 : 2),
        across_(uint32_t(columns_ / (groups_ * kGroup))),
        height_(uint32_t(band.blocks.shape[kY])),
        depth_(uint32_t(band.blocks.shape[kZ])),
        block_depth_(uint32_t(band.blocks.tile[kZ])),
        block_height_(uint32_t(band.blocks.tile[kY])),
        block_width_(uint32_t(band.blocks.tile[kX])),
        rows_(band.blocks.shape[kBatch] * depth_ * height_),
        runs_(rows_ * across_),
        wanted_(wanted) {
    for (const Tap& tap : taps_) {
      left_ = std::max(left_, -tap.dx), right_ = std::max(right_, tap.dx);
      above_ = std::max(above_, -tap.dy), below_ = std::max(below_, tap.dy);
      behind_ = std::max(behind_, -tap.dz);
    }
  }

  // Flat cells say nothing about the weights, so sparse bands get more tries than others need.
  int64_t most_turns() const { return std::min(runs_, wanted_ / 3); }

  // Of a turn's first cell, in C order.
  int64_t place_of(int64_t turn) const {
    const uint32_t run = run_of(turn);
    return run / across_ * columns_ + run % across_ * groups_ * kGroup;
  }

  template <class Visit>
  __attribute__((always_inline)) void each_group(int64_t turn, Visit visit) const {
    const uint32_t run = run_of(turn), row = run / across_;
    const uint32_t plane = row / height_, y = row % height_, z = plane % depth_;
    const int rows_above = int(y % block_height_), planes_behind = int(z % block_depth_);
    const int rows_below = std::min<int>(block_height_ - 1 - rows_above, height_ - 1 - y);
    const bool is_inner = planes_behind >= behind_ && rows_above >= above_ && rows_below >= below_;
    uint32_t present = is_inner ? (1u << taps_.size()) - 1 : 0;
    for (size_t t = 0; !is_inner && t < taps_.size(); ++t) {
      const Tap& tap = taps_[t];
      present |=
          uint32_t((-tap.dz <= planes_behind) & (-tap.dy <= rows_above) & (tap.dy <= rows_below))
          << t;
    }
    const uint32_t first_rows = (depth_ > 1 ? height_ : 0) + 3;  // whose taps may lie in the first
    for (int group = 0; group < groups_; ++group) {
      const int32_t x = (run % across_ * groups_ + group) * kGroup, inner = x % block_width_;
      const int32_t stop = int32_t(std::min<int64_t>(block_width_, columns_ - (x - inner)));
      // Taps are read before they are masked, which must stay within the array.
      if ((x < left_ && row <= first_rows) || (x + kGroup + right_ > columns_ && row + 1 == rows_))
        continue;
      const bool at_edge = !is_inner || inner < left_ || inner + kGroup + right_ > stop;
      visit(SampledGroup{plane / depth_, z, y, x, inner, stop, present, at_edge});
    }
  }

 private:
  uint32_t run_of(int64_t turn) const {
    if (runs_ * groups_ * kGroup <= wanted_) return uint32_t(turn);
    return uint32_t(uint64_t(uint32_t(turn + 1) * 0x9e3779b9u) * runs_ >> 32);
  }

  const std::vector<Tap>& taps_;
  const int64_t columns_;
  const int groups_;
  const uint32_t across_, height_, depth_, block_depth_, block_height_, block_width_;
  const int64_t rows_, runs_, wanted_;
  int left_ = 1, right_ = 0, above_ = 0, below_ = 0, behind_ = 0;
};

}  // namespace bpk
