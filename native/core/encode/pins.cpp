#include "encode/pins.hpp"

namespace bpk {
namespace {

constexpr double kDry = 256;  // a cell within the bound over this of zero is dry
// Up to either, patches cost less than a class would.
constexpr int64_t kFewCells = 32, kFewShare = 8192;
constexpr int64_t kRegionShare = 256;  // pinned cells are a region if they are one in so many

// A value that many cells share, such as a background, should stay as it is.
std::optional<Number> common_value(const std::vector<Number>& sample) {
  const size_t share = std::max<size_t>(sample.size() / 8, 1);
  for (size_t n = share; n < sample.size(); ++n)
    if (sample[n] == sample[n - share]) return sample[n];
  return {};
}

}  // namespace

Pin ValuePin::patterns(CellType type) const {
  return {to_pattern(lowest == 0 ? -0.0 : lowest, type), plain_pattern(highest, type),
          plain_pattern(value, type)};
}

std::optional<int32_t> ValuePin::point_on(const Grid& grid) const {
  const Number bottom = from_pattern(grid.lowest, grid), top = from_pattern(grid.highest, grid);
  if (grid.words() > 1 || value < bottom || top < value) return {};
  if (bottom == top) return 0;
  if (!grid.linear) return {};
  const Exact steps = (value.exact().scaled(-grid.exponent) - int64_t(grid.origin)) / grid.step;
  Exact point = steps.floor();
  if (point != steps && value != bottom) {
    if (value != top) return {};
    point = point + 1;
  }
  if (point < 0 || point > grid.last) return {};
  return int32_t(point.to_int64());
}

Pins lone_ends(const PartStatistics& statistics, double bound, bool relative) {
  const std::vector<Number>& sample = statistics.sample();
  Pins pins;
  const auto look_at = [&](Number end, const Number* seen) {
    const auto stands_apart = [&](Number other) {
      const Exact scale = relative ? std::min(end.abs(), other.abs()).exact() : 1;
      return (end.exact() - other.exact()).abs() > bound * scale;
    };
    // The sample may show a close neighbour, and spare the search for the closest.
    if ((!seen || stands_apart(*seen)) && stands_apart(statistics.nearest_other(end)))
      pins.push_back({end, end, end, true});
  };
  const auto above = std::upper_bound(sample.begin(), sample.end(), statistics.lowest());
  const auto below = std::lower_bound(sample.begin(), sample.end(), statistics.highest());
  look_at(statistics.lowest(), above == sample.end() ? nullptr : &*above);
  look_at(statistics.highest(), below == sample.begin() ? nullptr : &below[-1]);
  return pins;
}

ValuePin fenced(const PartStatistics& statistics, ValuePin pin) {
  const Number other = statistics.nearest_other(pin.value);
  const bool alone = other == statistics.lowest() || other == statistics.highest();
  if (!alone && pin.value != 0) pin.fence = other;
  return pin;
}

Pins with_zero_pin(const PartStatistics& statistics, double bound, Pins pins) {
  const Number lowest = statistics.lowest(), highest = statistics.highest();
  const Number reach = std::min(Number(bound / kDry), statistics.magnitude());
  // A signed integer's magnitude may be beyond its own type.
  const Number dry =
      statistics.type.is_float() ? rounded_to(reach, statistics.type) : Number(reach.wrapped());
  std::optional<Number> end;
  if (highest.abs() <= dry) end = highest;
  if (lowest.abs() <= dry) end = lowest;
  for (const ValuePin& pin : pins)
    if (pin.value == 0 || end == pin.value) return pins;
  if (end && dry != 0) {
    const Number floor = statistics.keeps(0) ? *end : std::clamp(Number(0), lowest, highest);
    pins.push_back({std::max(lowest, -dry), std::min(highest, dry), floor});
  } else if (statistics.may_have_zeros()) {
    pins.push_back({0, 0, 0});
  }
  return pins;
}

bool is_frequent(const PartStatistics& statistics, const ValuePin& pin) {
  return statistics.count(pin.value) > std::max(kFewCells, statistics.values.size() / kFewShare);
}

bool is_region(const PartStatistics& statistics, const ValuePin& pin) {
  const std::vector<Number>& sample = statistics.sample();
  const int64_t covered = std::upper_bound(sample.begin(), sample.end(), pin.highest) -
                          std::lower_bound(sample.begin(), sample.end(), pin.lowest);
  return kRegionShare * covered >= int64_t(sample.size());
}

std::optional<Number> anchor_of(const PartStatistics& statistics, const Pins& pins) {
  for (const ValuePin& pin : pins)
    if (!pin.lone && is_region(statistics, pin)) return pin.value;
  const std::optional<Number> common = common_value(statistics.sample());
  for (const ValuePin& pin : pins)
    if (pin.lone && common == pin.value) return {};
  return common;
}

Grid clamped(Grid grid, const Pins& pins) {
  Number lowest = from_pattern(grid.lowest, grid), highest = from_pattern(grid.highest, grid);
  bool moved = false;
  for (const ValuePin& pin : pins) {
    const Number end = pin.fence.value_or(pin.value);
    if (pin.lowest <= lowest && lowest < end && end <= highest)
      lowest = end, moved = true;
    else if (lowest <= end && end < highest && highest <= pin.highest)
      highest = end, moved = true;
  }
  if (moved) grid.lowest = plain_pattern(lowest, grid), grid.highest = plain_pattern(highest, grid);
  return grid;
}

}  // namespace bpk
