#include "walks.hpp"

namespace bpk::gpu {
namespace {

constexpr int64_t kLongRow = kFinishCells / 2;  // cells, that are worth a workgroup by themselves

Places moved(const Places& from, const Places& strides, int64_t count) {
  return {from.source + count * strides.source, from.classes + count * strides.classes,
          from.out + count * strides.out};
}

// As few as will do, from the one along which the source is densest.
void join_axes(std::vector<WalkAxis>& axes) {
  std::sort(axes.begin(), axes.end(),
            [](const auto& a, const auto& b) { return a.strides.source < b.strides.source; });
  size_t count = 0;
  for (const WalkAxis& it : axes) {
    const Places end =
        count ? moved({}, axes[count - 1].strides, axes[count - 1].length) : Places{};
    const auto& [source, classes, out] = it.strides;
    if (count && end.source == source && end.classes == classes && end.out == out)
      axes[count - 1].length *= it.length;
    else
      axes[count++] = it;
  }
  axes.resize(count);
}

void add_walk(Jobs& jobs, const Walk& walk, Output output, const Places& first,
              std::vector<WalkAxis>& axes) {
  axes.resize(std::max<size_t>(axes.size(), 2), {1, {}});
  if (axes[0].length * axes[1].length < kLongRow)
    std::sort(axes.begin() + 1, axes.end(),
              [](const auto& a, const auto& b) { return a.length > b.length; });
  const bool long_rows = axes[0].length >= kLongRow;
  Task task{kFinish + walk.overlay,
            walk.kernel.with(long_rows, walk.repeats >= 0, walk.transparent > 0),
            ceil_div(axes[0].length * (long_rows ? 1 : axes[1].length), kFinishCells),
            jobs.record({walk.source, int64_t(axes.size()), walk.repeats, walk.transparent,
                         first.source, first.classes, first.out})};
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const auto& [length, strides] = axes[axis];
    jobs.record({length, strides.source, strides.classes, strides.out});
    if (axis > !long_rows) task.groups *= length;
  }
  task.output = output;
  jobs.tasks.push_back(task);
}

void add_within_segments(Jobs& jobs, const Walk& walk, const Target& target, Places first,
                         std::vector<WalkAxis> axes) {
  const auto is_single = [](const WalkAxis& it) { return it.length == 1; };
  axes.erase(std::remove_if(axes.begin(), axes.end(), is_single), axes.end());
  int64_t lowest = first.out, highest = first.out;
  for (const auto& [length, strides] : axes)
    (strides.out < 0 ? lowest : highest) += (length - 1) * strides.out;
  const int64_t segment = lowest / target.segment_cells;
  if (segment == highest / target.segment_cells) {
    first.out -= segment * target.segment_cells;
    return add_walk(jobs, walk, {target.memory, segment}, first, axes);
  }
  WalkAxis& cut = *std::max_element(axes.begin(), axes.end(), [](const auto& a, const auto& b) {
    return std::abs(a.strides.out) < std::abs(b.strides.out);
  });
  const int64_t length = cut.length;
  cut.length = length / 2;
  add_within_segments(jobs, walk, target, first, axes);
  cut.length = length - length / 2;
  add_within_segments(jobs, walk, target, moved(first, cut.strides, length / 2), axes);
}

}  // namespace

Target Target::component(int number) const {
  Target half{memory, 2 * segment_cells, 2 * offset + number, strides};
  for (int64_t& stride : half.strides) stride *= 2;
  return half;
}

void add_walks(Jobs& jobs, const Walk& walk, const Target& target, Places first,
               std::vector<WalkAxis> axes) {
  join_axes(axes);
  add_within_segments(jobs, walk, target, first, std::move(axes));
}

}  // namespace bpk::gpu
