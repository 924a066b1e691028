#include "encode/extent.hpp"

#include "encode/fills.hpp"

namespace bpk {
namespace {

constexpr size_t kMaxLoose = 8;  // values that wait for a range to be judged by

std::vector<Number> sorted_union(std::vector<Number> values, const std::vector<Number>& more) {
  for (const Number value : more) {
    const auto place = std::lower_bound(values.begin(), values.end(), value);
    if (place == values.end() || *place != value) values.insert(place, value);
  }
  return values;
}

std::vector<Number> closest_pair(const std::vector<Number>& values) {
  if (values.size() < 2) return values;
  size_t best = 1;
  for (size_t n = 2; n < values.size(); ++n)
    if (values[n] - values[n - 1] < values[best] - values[best - 1]) best = n;
  return {values[best - 1], values[best]};
}

// Widens the range by every doubtful value that does not lie apart from it.
Extent settled(Extent extent) {
  std::vector<Number>& bulk = extent.bulk;
  if (bulk.empty()) bulk = closest_pair(extent.doubtful);
  if (bulk.empty()) return {};
  do {
    const Number low = *std::min_element(bulk.begin(), bulk.end());
    const Number high = *std::max_element(bulk.begin(), bulk.end());
    bulk = {low, high};
    std::vector<Number> apart;
    for (const Number value : extent.doubtful)
      (lies_apart(value, low, high, fill_distance(value)) ? apart : bulk).push_back(value);
    extent.doubtful = std::move(apart);
  } while (bulk.size() > 2);
  return extent;
}

Exact power_of_ten(int64_t exponent) {
  Exact power = 1;
  while (exponent--) power = power * 10;
  return power;
}

// 10^(-decibels / 20) to 30 digits, by a series, since libm differs between machines.
Exact amplitude(double decibels) {
  const Exact decades = Exact(std::min(decibels, 2e4)) / 20, whole = decades.floor();
  const Exact one = power_of_ten(36), digits = power_of_ten(30);
  const Exact log_of_ten = Exact(2302585092994045684) * power_of_ten(18) + 17991454684364208;
  const Exact power = ((decades - whole) * log_of_ten).floor();
  Exact sum = 0, term = one;
  for (int n = 1; term; ++n) sum = sum + term, term = (term * power / (one * n)).floor();
  return (one * digits / sum).round() / (digits * power_of_ten(whole.to_int64()));
}

}  // namespace

Extent Extent::of(PartStatistics& statistics) {
  const std::vector<Number> fills = sorted_union({}, mark_fills(statistics, 0).values);
  if (statistics.empty()) return {{}, fills};
  const std::vector<Number> ends{statistics.lowest(), statistics.highest()};
  // Of one or two values, any may be a fill.
  if (!statistics.has_three_values()) return {{}, sorted_union(fills, ends)};
  return {ends, fills};
}

Extent Extent::joined(const Extent& other) const {
  Extent both{sorted_union(bulk, other.bulk), sorted_union(doubtful, other.doubtful)};
  return both.bulk.empty() && both.doubtful.size() <= kMaxLoose ? both : settled(both);
}

std::vector<Number> Extent::ends() const { return settled(*this).bulk; }

Exact Extent::width() const {
  const std::vector<Number> range = ends();
  return range.empty() ? 0 : range[1].exact() - range[0].exact();
}

double Extent::resolve(bpk_mode mode, double bound) const {
  return (share_of_range(mode, bound) * width()).double_below();
}

Exact share_of_range(bpk_mode mode, double bound) {
  return mode == BPK_RANGE_ERROR ? Exact(bound) : amplitude(bound);
}

}  // namespace bpk
