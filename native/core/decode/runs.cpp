#include "decode/runs.hpp"

namespace bpk {
namespace {

constexpr int64_t kMaxGappyCells = 1 << 21;  // in a box that is not all selected
constexpr int64_t kBoxCells = 1 << 14;  // that could be decoded in the time it takes to set one up

Run whole_run(const MergedAxis& axis) {
  return {0, axis.count(), axis.at(0).index, axis.at(axis.count() - 1).index + 1};
}

// A run with gaps crosses no multiple of `longest`, and takes no step past `widest`.
template <class Visit>
void each_run(const MergedAxis& axis, int64_t longest, int64_t widest, Visit visit) {
  Run run = whole_run(axis);
  if (run.stop - run.start == run.count) return visit(run);
  run.count = 0;
  const int64_t step = axis.inner().step;
  int64_t limit = 0;
  axis.each_stretch(0, axis.count(), [&](MergedAxis::Place place, int64_t left) {
    for (int64_t index = place.index, count; left; left -= count, index += count * step) {
      if (!run.count || index >= limit || index - run.stop >= widest) {
        if (run.count) visit(run);
        run = {run.first + run.count, 0, index, index};
        if (index >= limit) limit = (index / longest + 1) * longest;
      }
      count = step > widest ? 1 : std::min(left, ceil_div(limit - index, step));
      run.count += count, run.stop = index + (count - 1) * step + 1;
    }
  });
  visit(run);
}

}  // namespace

std::array<std::vector<Run>, 4> plan_runs(const MergedAxes& axes, const Index& reach) {
  std::array<std::vector<Run>, 4> runs;
  Index longest;
  bool has_gaps = false;
  for (int axis = 0; axis < 4; ++axis) {
    const Run all = whole_run(axes[axis]);
    longest[axis] = all.stop - all.start, has_gaps |= longest[axis] > all.count;
  }
  if (!has_gaps) {
    for (int axis = 0; axis < 4; ++axis) runs[axis] = {whole_run(axes[axis])};
    return runs;
  }
  while (cell_count(longest) > kMaxGappyCells) {
    int cut = -1;
    for (int axis = 0; axis < 4; ++axis)
      if (longest[axis] > 1 && (cut < 0 || longest[axis] * reach[cut] > longest[cut] * reach[axis]))
        cut = axis;
    longest[cut] = int64_t(1) << (bit_length(longest[cut] - 1) - 1);
  }
  // Each axis either decodes through all its gaps, or skips those that are wider than the reach.
  const auto widest = [&](int axis, int skips) { return skips ? reach[axis] : longest[axis]; };
  double covered[4][2] = {}, counts[4][2] = {};
  for (int axis = 0; axis < 4; ++axis)
    for (int skips : {0, 1})
      each_run(axes[axis], longest[axis], widest(axis, skips), [&](const Run& run) {
        covered[axis][skips] += double(run.stop - run.start + reach[axis] - 1);
        ++counts[axis][skips];
      });
  const auto skips = [](int choice, int axis) { return choice >> (kX - axis) & 1; };
  int best = 0;
  double least = 0;
  for (int choice = 0; choice < 16; ++choice) {
    double cells = 1, overhead = kBoxCells;
    for (int axis = 0; axis < 4; ++axis)
      cells *= covered[axis][skips(choice, axis)], overhead *= counts[axis][skips(choice, axis)];
    if (!choice || cells + overhead < least) best = choice, least = cells + overhead;
  }
  for (int axis = 0; axis < 4; ++axis)
    each_run(axes[axis], longest[axis], widest(axis, skips(best, axis)),
             [&](const Run& run) { runs[axis].push_back(run); });
  return runs;
}

}  // namespace bpk
