#include "encode/lattices.hpp"

#include "encode/bias.hpp"
#include "encode/grids.hpp"
#include "encode/placement.hpp"

namespace bpk {
namespace {

constexpr int64_t kGlance = 1 << 13, kFirstSample = 1 << 15, kLaterSamples = 1 << 18;  // cells
constexpr int64_t kLargePart =
    1 << 19;                  // cells; a wasted pass over so many costs more than a glance
constexpr int kHalvings = 7;  // after which no error reaches 1% of the bound
constexpr double kShares[] = {1,      15.0 / 16, 0.75,   0x1p-1, 0x1p-2,
                              0x1p-3, 0x1p-4,    0x1p-5, 0x1p-6, 0x1p-7};

// By a rough look at a sample, which only spares trying the grid on the whole part.
bool is_clearly_biased(const Grid& grid, const PartStatistics& statistics, const Pins& pins,
                       double bound) {
  if (!grid.linear) return false;
  const bool large = statistics.values.size() >= kLargePart;
  std::vector<Number> glance;
  const Pairs pairs = large ? statistics.draw_pairs(kGlance) : Pairs();
  for (const uint64_t cell : pairs.cells) glance.push_back(from_pattern(cell, grid));
  const std::vector<Number>& sample = large ? glance : statistics.sample();

  const double unit = std::ldexp(1.0, grid.exponent);
  const double origin = double(int64_t(grid.origin)) * unit, step = double(grid.step) * unit;
  const double lowest = statistics.lowest().to_double(), highest = statistics.highest().to_double();
  double sum = 0;
  for (const Number cell : sample) {
    const auto holds = [&](const ValuePin& pin) { return pin.lone && pin.covers(cell); };
    if (std::any_of(pins.begin(), pins.end(), holds)) continue;
    const double point = std::rint((cell.to_double() - origin) / step) * step + origin;
    sum += (std::clamp(point, lowest, highest) - cell.to_double()) / bound;
  }
  const int64_t cells = std::max<int64_t>(int64_t(sample.size()), 1);
  const double limit = std::max(0.75 * allowed_bias(cells), allowed_bias(statistics.ordinary()));
  return std::abs(sum / double(cells)) > limit;
}

// The plain one, a placed one, and then placed ones for ever smaller shares of the bound.
struct AbsoluteLattices {
  const PartStatistics& statistics;
  const Pins& pins;
  MaybeSource source;
  double bound;
  int stage = 0;
  std::optional<Pairs> later_sample{};

  static constexpr int kStages = 3 + kHalvings;

  std::optional<Plan> operator()() {
    while (stage < kStages)
      if (std::optional<Plan> plan = lattice_of(stage++)) return plan;
    return {};
  }

  std::optional<Plan> lattice_of(int number) {
    std::optional<Plan> plan;
    if (number == 0) {
      if (!(plan = plain_lattice(statistics, pins, source, bound))) stage = kStages;
      return plan && is_clearly_biased(plan->grid, statistics, pins, bound) ? std::nullopt : plan;
    }
    // The aims leave room for what the sample misses.
    const double bias = allowed_bias(statistics.ordinary()) * bound;
    if (number == 1)
      return placed_lattice(statistics, pins, source, statistics.draw_pairs(kFirstSample), bound,
                            0.4 * bias);
    const double reach = bound / (1 << (number - 2));
    if (!reach) return {};
    if (!later_sample) later_sample = statistics.draw_pairs(kLaterSamples);
    if ((plan = placed_lattice(statistics, pins, source, *later_sample, reach, 0.3 * bias)))
      return plan;
    if ((plan = plain_lattice(statistics, pins, source, reach * 0.75)))
      plan->min_shift = -1.0 / 6, plan->max_shift = 1.0 / 6;
    return plan;
  }
};

}  // namespace

std::optional<Plan> plain_lattice(const PartStatistics& statistics, const Pins& pins,
                                  const MaybeSource& source, double bound) {
  std::optional<Number> anchor = anchor_of(statistics, pins);
  for (const ValuePin& pin : pins)
    if (!anchor && pin.value == 0 && is_frequent(statistics, pin)) anchor = 0;
  const std::optional<Grid> grid = lattice_grid(statistics, bound, source, anchor);
  if (!grid) return {};
  return Plan(with_substitutes(*grid, statistics.kept, bound));
}

Lattices absolute_lattices(const PartStatistics& statistics, const Pins& pins,
                           const MaybeSource& source, double bound) {
  return AbsoluteLattices{statistics, pins, source, bound};
}

Lattices relative_lattices(const PartStatistics& statistics, double share) {
  return [&statistics, share, number = 0]() mutable -> std::optional<Plan> {
    if (number == int(std::size(kShares))) return {};
    const double part = kShares[number++];
    const double smallest = statistics.type.to_double(statistics.extremes().smallest);
    Plan plan(with_substitutes(pattern_grid(statistics, share * part), statistics.kept,
                               share * smallest));
    plan.max_shift = std::min((1 / part - 1) / 2 / (1 + share), 0.5);
    plan.min_shift = -plan.max_shift;
    return plan;
  };
}

}  // namespace bpk
