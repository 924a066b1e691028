// Finds the largest setting that stays within a limit, in few trials.
#pragma once

#include <cstdint>
#include <optional>

namespace bpk {

// Settings are integers that stand for sizes, about evenly spread on a log scale.
constexpr int64_t kOctave = 1024;

double size_of_setting(int64_t setting);
int64_t setting_of_size(double size);

// A search that its caller drives: while (!done()) report(the load at setting()).
//
// It finds a setting whose load is at most 1, and if possible `enough`. The load should rise with
// the setting, by about `slope` octaves per octave.
class RootFinder {
 public:
  RootFinder(int64_t start, int64_t lowest, int64_t highest, double enough, int trials,
             double slope = 1);

  bool done() const { return done_; }
  int64_t setting() const { return setting_; }
  void report(double load);
  // None if the lowest setting is too much.
  std::optional<int64_t> result() const { return good_; }

 private:
  int64_t setting_, lowest_, highest_;
  double enough_, slope_;
  int trials_, made_ = 0;
  bool done_ = false;
  std::optional<int64_t> good_, bad_;
  int64_t last_setting_ = 0;
  double last_excess_ = 0;  // in octaves above the aim
};

}  // namespace bpk
