#include "encode/placement.hpp"

#include "encode/cell_scans.hpp"
#include "encode/grids.hpp"
#include "encode/watermark.hpp"

namespace bpk {
namespace {

constexpr int kFinest = 9;            // a bound has about two to this power of units
constexpr double kFurthest = 0x1p39;  // units
constexpr double kTie =
    0x1p-20;  // units; puts a value at an edge in the cell above, as the search does

// Values are counted in units from `base`. An error may be `reach` of them.
struct Scale {
  Exact base, unit;
  int64_t reach;
  bool whole;  // whether values lie on the units, and not between them

  double height(Number value) const {
    const Exact units = std::clamp<Exact>((value.exact() - base) / unit, -kFurthest, kFurthest);
    return (whole ? units.round() : units).to_double();
  }

  std::vector<double> heights(CellType type, const std::vector<uint64_t>& patterns) const {
    std::vector<double> heights = to_doubles(type, patterns);
    const double from = base.to_double(), step = unit.double_below();
    const bool in_doubles = type.is_float() || !base.is_integer();
    const uint64_t wrapped = in_doubles ? 0 : base.to_uint64();
    for (size_t n = 0; n < heights.size(); ++n) {
      const uint64_t integer = type.kind == 'i' ? type.sign_extended(patterns[n]) : patterns[n];
      const double rise = in_doubles ? heights[n] - from : double(int64_t(integer - wrapped));
      heights[n] = std::clamp(rise / step, -kFurthest, kFurthest);
    }
    return heights;
  }
};

std::vector<Scale> scales(const PartStatistics& statistics, MaybeSource source,
                          const Exact& bound) {
  const bool floats = statistics.type.is_float();
  const Exact middle = statistics.median().exact();
  if (const Exact unit = statistics.watermark) {
    const int64_t reach = (watermarked_reach(statistics, bound) / unit).to_int64();
    if (reach <= 0) return {};
    return {{floor_to(middle, unit), unit, reach, false}};
  }
  std::vector<Scale> scales;
  if (!floats && !source) source = SourceGrid{};
  const Exact steps = source ? source_reach(statistics, *source, bound) : 0;
  if (0 < steps && steps <= 2 << kFinest) {
    const Exact base = source->phase + floor_to(middle - source->phase, source->step);
    scales.push_back({base, source->step, steps.to_int64(), true});
    if (!floats) return scales;
  }
  const Number magnitude = std::max(-statistics.sample().front(), statistics.sample().back());
  const Exact unit =
      std::max(spacing(magnitude, statistics.type), power_of_two(bound.floor_log2() - kFinest));
  if (unit <= bound)
    scales.push_back({floor_to(middle, unit), unit, (bound / unit).to_int64(), false});
  return scales;
}

std::optional<Placement> search(const PartStatistics& statistics, const Pins& pins,
                                const Pairs& sample, const Scale& scale, double bias) {
  const CellType type = statistics.type;
  const std::optional<Number> anchor = anchor_of(statistics, pins);
  Number lowest = statistics.lowest(), highest = statistics.highest();
  std::vector<uint8_t> free(sample.size(), 1);
  for (const ValuePin& pin : pins) {
    // Pinned cells get a point of their own, unless they share the anchor's.
    if (anchor != pin.value)
      for (size_t n = 0; n < free.size(); ++n)
        free[n] &= !pin.covers(from_pattern(sample.cells[n], type));
    if (pin.lowest <= lowest) lowest = pin.value;
    if (pin.highest >= highest) highest = pin.value;
  }
  const double bottom = scale.height(lowest), top = std::max(bottom, scale.height(highest));
  const double allowed = std::min(bias / scale.unit, Exact(kFurthest)).to_double();
  Demands demands{bottom, top, {}, scale.reach, scale.whole, allowed * double(free.size())};
  if (anchor) demands.anchor = scale.height(*anchor);
  return kernels().place_lattice(scale.heights(type, sample.cells).data(),
                                 scale.heights(type, sample.neighbours).data(), free.data(),
                                 int64_t(free.size()), demands);
}

}  // namespace

std::optional<Plan> placed_lattice(const PartStatistics& statistics, const Pins& pins,
                                   const MaybeSource& source, const Pairs& sample, double bound,
                                   double bias) {
  if (!sample.size()) return {};
  std::optional<Placement> best;
  Scale scale{};
  for (const Scale& candidate : scales(statistics, source, bound)) {
    const std::optional<Placement> choice = search(statistics, pins, sample, candidate, bias);
    if (choice && (!best || choice->cost < best->cost)) best = choice, scale = candidate;
  }
  if (!best) return {};
  const auto [cost, width, edge, offset] = *best;
  const Exact step = width * scale.unit, phase = scale.base + (edge + offset) * scale.unit;
  const auto grid = even_grid(statistics, step, phase, span_for(statistics, step), 1, 1);
  if (!grid) return {};
  Plan plan(with_substitutes(*grid, statistics.kept, bound));
  plan.up = std::min((double(offset) + (scale.whole ? 0.5 : kTie)) / double(width), 1.0);
  // Rounding may go on to wherever the error at one edge of a cell reaches the bound.
  const int64_t inner = width - scale.whole;
  plan.min_shift = double(std::max<int64_t>(inner - scale.reach, 0) - offset) / double(width);
  plan.max_shift = double(std::min(scale.reach, inner) - offset) / double(width);
  return plan;
}

}  // namespace bpk
