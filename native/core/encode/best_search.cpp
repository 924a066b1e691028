#include "encode/best_search.hpp"

#include <cmath>

namespace bpk {
namespace {

constexpr size_t kMaxTrials = 36;  // besides the last
constexpr int kLastPasses = 5;
// A wavelet that starts this much larger than the lattice is not tuned.
constexpr double kHopelessTrial = 1.12;
constexpr int64_t kFewPlanes = 32;  // planes; so few may be better off apart
// Per cell; beyond that, it hardly matters where a lattice's points lie.
constexpr double kCoarseBits = 2.5;
constexpr AxisSet kAllAxes = axis_bit(kZ) | axis_bit(kY) | axis_bit(kX);

enum Setting { kStep, kDepth, kSplitInTime, kCoarseStep, kWeight, kLarge };

// With one setting of a wavelet moved up or down.
Tuning moved(Tuning tuning, Setting setting, bool up) {
  auto& [axes, depth, split_in_time, increase] = tuning.transform;
  if (setting == kStep) tuning.step *= up ? 1.125 : 0.875;
  if (setting == kDepth) depth = std::clamp(depth + (up ? 1 : -1), 1, kMaxLevels);
  if (setting == kSplitInTime) split_in_time = up && axes == kAllAxes;
  if (setting == kCoarseStep) increase = std::max(increase + (up ? 1 : -1), -2);
  if (setting == kWeight) tuning.rate_weight *= up ? 1.5 : 0.625;
  if (setting == kLarge) tuning.large = up;
  return tuning;
}

class Search {
 public:
  Search(const Index& shape, const std::function<double(const Tuning&)>& size_of)
      : shape_(shape), size_of_(size_of) {}

  void run(const Tuning& start) {
    const double lattice = size(best_lattice());
    Tuning best = first_wavelet(start);
    if (size(best) > kHopelessTrial * lattice) return;
    // The step matters most, so it comes twice.
    for (Setting setting : {kStep, kDepth, kSplitInTime, kCoarseStep, kWeight, kLarge, kStep})
      for (bool up : {true, false}) {
        bool improved = false;
        while (improve(best, moved(best, setting, up))) improved = true;
        if (improved) break;
      }
    best.passes = kLastPasses;
    size_of_(best);
  }

 private:
  double size(const Tuning& tuning) {
    for (const auto& [tried, size] : sizes_)
      if (tried == tuning) return size;
    if (sizes_.size() == kMaxTrials) return INFINITY;
    return sizes_.emplace_back(tuning, size_of_(tuning)).second;
  }

  // Whether the rival is smaller, and so has taken the place of the best.
  bool improve(Tuning& best, const Tuning& rival) {
    const double least = size(best);
    if (size(rival) >= least) return false;
    best = rival;
    return true;
  }

  Tuning best_lattice() {
    Tuning best, rival;
    rival.flat = 1 < shape_[kZ] && shape_[kZ] <= kFewPlanes;
    improve(best, rival);
    improve(best, moved(best, kLarge, false));
    const auto try_shifts = [&](std::initializer_list<int> moves) {
      const Tuning centre = best;
      for (int by : moves) rival = centre, rival.shift += by, improve(best, rival);
    };
    if (8 * size(best) < kCoarseBits * double(cell_count(shape_)))
      try_shifts({-4, 4, 8}), try_shifts({-2, 2});
    return best;
  }

  Tuning first_wavelet(Tuning best) {
    Tuning rival = best;
    rival.transform.axes = axis_bit(kX) | (shape_[kY] >= 8 ? axis_bit(kY) : 0);
    rival.transform.split_details_in_time = false;
    if (shape_[kZ] < 8) {
      best = rival;
    } else {
      best.transform.axes = rival.transform.axes | axis_bit(kZ);
      improve(best, rival);
      rival.transform.axes = axis_bit(kZ);
      improve(best, rival);
    }
    rival = best, rival.transform.depth = 1;
    improve(best, rival);
    return best;
  }

  const Index shape_;
  const std::function<double(const Tuning&)>& size_of_;
  std::vector<std::pair<Tuning, double>> sizes_;
};

}  // namespace

bool Tuning::operator==(const Tuning& other) const {
  return transform == other.transform && step == other.step && rate_weight == other.rate_weight &&
         passes == other.passes && shift == other.shift && flat == other.flat &&
         large == other.large;
}

void search_tunings(const Index& shape, const Tuning& wavelet,
                    const std::function<double(const Tuning&)>& size_of) {
  Search(shape, size_of).run(wavelet);
}

}  // namespace bpk
