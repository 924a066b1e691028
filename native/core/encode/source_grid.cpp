#include "encode/source_grid.hpp"

#include <numeric>

#include "encode/arithmetic.hpp"

namespace bpk {
namespace {

using Reals = std::vector<double>;

constexpr size_t kMinValues = 8;  // to believe in a grid that the values only come close to

// The sample and both ends of the range.
std::vector<Number> distinct_values(const PartStatistics& statistics) {
  std::vector<Number> values{statistics.lowest()};
  values.reserve(statistics.sample().size() + 2);
  for (const Number value : statistics.sample())
    if (value != values.back()) values.push_back(value);
  if (statistics.highest() != values.back()) values.push_back(statistics.highest());
  return values;
}

// The greatest common divisor of the gaps between so many rising integers, if they are enough.
template <class IntegerAt>
uint64_t common_gap(size_t count, IntegerAt at) {
  uint64_t divisor = count < kMinValues ? 1 : at(1) - at(0);
  for (size_t n = 2; n < count && divisor > 1; ++n)
    divisor = std::gcd(divisor, (at(n) - at(n - 1)) % divisor);
  return divisor;
}

MaybeSource exact_grid(const Reals& values) {
  const int top = binary_exponent(std::max(-values.front(), values.back()));
  int unit = top;
  for (const double value : values) {
    int exponent;
    const auto mantissa = int64_t(std::frexp(value, &exponent) * 0x1p53);
    if (mantissa) unit = std::min(unit, exponent - 53 + __builtin_ctzll(uint64_t(mantissa)));
    if (top - unit > 52) return {};
  }
  const uint64_t divisor = common_gap(
      values.size(), [&](size_t n) { return uint64_t(int64_t(std::ldexp(values[n], -unit))); });
  return SourceGrid{Exact(divisor).scaled(unit), values[0]};
}

// The step is known only roughly at first, so each round admits longer gaps. 0 if they do not fit.
double refined_step(const Reals& gaps, double step, double reach) {
  for (int round = 0; round < 12; ++round, reach *= 3) {
    const double limit = reach * step;
    double length = 0, steps = 0;
    size_t admitted = 0;
    for (const double gap : gaps)
      if (gap < limit) length += gap, steps += std::rint(gap / step), ++admitted;
    if (!steps) return 0;
    step = length / steps;
    for (const double gap : gaps)
      if (gap < limit && std::abs(gap / step - std::rint(gap / step)) > 0.4) return 0;
    if (admitted == gaps.size()) break;
  }
  return step;
}

MaybeSource fit_grid(const Reals& values, const Reals& gaps, double step, double magnitude,
                     double noise) {
  const size_t size = values.size();
  Reals counts(size);
  double total = 0;
  for (size_t n = 1; n < size; ++n)
    total += counts[n] = counts[n - 1] + std::rint(gaps[n - 1] / step);
  if (counts.back() > 0x1p31 || step * counts.back() < (values.back() - values[0]) / 2) return {};

  double covariance = 0, variance = 0, offset = 0, worst = 0;
  for (size_t n = 0; n < size; ++n) {
    const double centred = counts[n] - total / double(size);
    covariance += centred * ((values[n] - values[0]) / step), variance += centred * centred;
  }
  step *= covariance / variance;
  const auto misfit = [&](size_t n) { return values[n] - values[0] - counts[n] * step; };
  for (size_t n = 0; n < size; ++n) offset += misfit(n);
  offset /= double(size);
  for (size_t n = 0; n < size; ++n) worst = std::max(worst, std::abs(misfit(n) - offset));
  // The fit's own doubles add some noise.
  if (worst > std::min(4 * noise + magnitude * 0x1p-44, step / 4)) return {};

  // The finest unit that keeps every point below 2^53 of it, with room for the end cells.
  const int unit = binary_exponent(magnitude) - 51;
  const auto in_units = [&](const Exact& it) { return it.scaled(-unit).round().scaled(unit); };
  return SourceGrid{in_units(step), in_units(Exact(values[0]) + offset),
                    truncate(Exact(2 * worst + noise) + Exact(counts.back()).scaled(unit), 8)};
}

MaybeSource near_grid(const Reals& values, const PartStatistics& statistics) {
  if (values.size() < kMinValues) return {};
  const double magnitude = statistics.magnitude().to_double();
  const double noise =
      spacing(magnitude, statistics.type).scaled(unused_bits(statistics)).to_double();
  Reals gaps(values.size() - 1);
  double shortest = HUGE_VAL, next = HUGE_VAL;
  for (size_t n = 0; n < gaps.size(); ++n) {
    gaps[n] = values[n + 1] - values[n];
    next = std::min(next, std::max(shortest, gaps[n])), shortest = std::min(shortest, gaps[n]);
  }
  // Data that were packed twice, or sampled thinly, have no gap of a single step.
  for (int steps = 1; steps <= 16; ++steps) {
    const double guess = shortest / steps;
    if (guess < std::max(6 * noise, 0x1p-900) || values.back() - values[0] > 0x1p40 * guess) break;
    // On such a grid, the shortest gap would come up again.
    if (steps > 1 && next > shortest + 2 * noise) break;
    if (const double step = refined_step(gaps, guess, steps + 0.4))
      if (MaybeSource grid = fit_grid(values, gaps, step, magnitude, noise)) return grid;
  }
  return {};
}

}  // namespace

int unused_bits(const PartStatistics& statistics) {
  return __builtin_ctzll(statistics.extremes().bits | uint64_t(1)
                                                          << statistics.type.fraction_bits());
}

double pattern_spacing(const PartStatistics& statistics) {
  const int least = statistics.type.min_exponent() + 1;
  int64_t total = 0, count = 0;
  for (const Number value : statistics.sample())
    if (value != 0) total += std::max(binary_exponent(value.to_double()), least), ++count;
  const double mean = count ? double(total) / double(count) : least;
  return mean - 1 - statistics.type.fraction_bits() + unused_bits(statistics);
}

MaybeSource find_source_grid(const PartStatistics& statistics) {
  const std::vector<Number> distinct = distinct_values(statistics);
  if (!statistics.type.is_float())
    return SourceGrid{common_gap(distinct.size(), [&](size_t n) { return distinct[n].wrapped(); }),
                      statistics.lowest().exact()};
  if (distinct.size() < 2 || statistics.magnitude() > 0x1p1000) return {};
  Reals values(distinct.size());
  for (size_t n = 0; n < values.size(); ++n) values[n] = distinct[n].to_double();
  const double floats = pattern_spacing(statistics);
  const MaybeSource exact = exact_grid(values), fitted = near_grid(values, statistics);
  const double coarseness = exact ? exact->step.floor_log2() : floats;
  if (fitted && fitted->step.floor_log2() > std::max(floats, coarseness) + 3) return fitted;
  return coarseness >= floats - 0.3 ? exact : std::nullopt;
}

MaybeSource through_zero(MaybeSource source) {
  if (!source) return source;
  const Exact nearest = (source->phase / source->step).round() * source->step;
  if ((source->phase - nearest).abs() <= source->slack) source->phase = 0;
  return source;
}

Exact source_reach(const PartStatistics& statistics, const SourceGrid& source, const Exact& bound) {
  // Points finer than the largest values' spacing get rounded.
  const Exact rounding = spacing(statistics.magnitude(), statistics.type);
  const Exact slack = source.slack || source.step >= rounding ? source.slack : rounding / 2;
  return ((bound - slack) / source.step).floor();
}

}  // namespace bpk
