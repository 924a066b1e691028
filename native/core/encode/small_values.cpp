#include "encode/small_values.hpp"

namespace bpk {

std::optional<ErrorTally> mark_small_values(PartStatistics& statistics, const Goal& goal) {
  constexpr size_t kCellsPerSmall = 32;
  const CellType type = statistics.type;
  const Number lowest = statistics.lowest(), highest = statistics.highest();
  const Number stand_in = std::clamp(Number(0), lowest, highest);
  if (!type.is_float() || statistics.keeps(0) || !statistics.thresholds().empty()) return {};
  const std::vector<Number>& sample = statistics.sample();
  Bytes chosen;
  for (double limit = goal.bound; limit > goal.bound / 256; limit /= 4) {
    const auto is_small = [&](Number it) {
      return it.abs() <= limit && ((lowest < it && it < highest) || it == stand_in);
    };
    if (kCellsPerSmall * size_t(std::count_if(sample.begin(), sample.end(), is_small)) <
        sample.size())
      break;
    chosen.assign(size_t(statistics.values.size()), 0);
    ErrorTally tally(goal, 0);
    statistics.all_ordinary([&](int64_t place, uint64_t pattern) {
      const Number value = from_pattern(pattern, type);
      const bool small = is_small(value);
      chosen[size_t(place)] = small;
      return tally.add(0, small ? (stand_in - value).to_double() : 0), true;
    });
    if (tally.holds()) return statistics.mark_as(stand_in, chosen.data()), tally;
  }
  return {};
}

}  // namespace bpk
