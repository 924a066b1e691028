#include "encode/upsampling.hpp"

#include "encode/arithmetic.hpp"
#include "encode/grids.hpp"

namespace bpk {
namespace {

constexpr int64_t kBendProbes = 16;
constexpr double kKnotBend = 16;  // times that between the knots
// In bounds. The rest of two is for the roundings of the grid and of each level.
constexpr double kKnotStep = 1.8;

// The second differences along an axis, at some odd multiples of `spacing`. They are sorted.
std::vector<double> bends_at(const PartStatistics& statistics, int axis, int64_t spacing) {
  Index counts = statistics.values.shape;
  counts[axis] = ((counts[axis] - 2) / spacing + 1) / 2;
  const Tiling probes(counts, {1, 1, 1, 1});
  std::vector<double> bends;
  for (const int64_t place : spread_places(kBendProbes, probes.size())) {
    Index cell = probes.origin(place);
    cell[axis] = (2 * cell[axis] + 1) * spacing - 1;
    double bend = 0;
    for (const double weight : {1, -2, 1}) {
      bend += statistics.is_ordinary(cell)
                  ? weight * statistics.type.to_double(statistics.pattern_at(cell))
                  : NAN;
      ++cell[axis];
    }
    if (std::isfinite(bend)) bends.push_back(std::abs(bend));
  }
  std::sort(bends.begin(), bends.end());
  return bends;
}

int halvings_along(const PartStatistics& statistics, int axis, double bound) {
  double between = 0;
  for (int depth = 0; depth <= kMaxLevels && int64_t(2) << depth < statistics.values.shape[axis];
       ++depth) {
    const std::vector<double> bends = bends_at(statistics, axis, int64_t(1) << depth);
    if (2 * bends.size() < kBendProbes) break;
    const double bend = bends[bends.size() / 2], largest = bends[bends.size() - 2];
    if (depth && bend > kKnotBend * between && bend * double(1 << depth) > 2 * bound) return depth;
    if (largest >= bound) break;
    between = std::max(between, largest);
  }
  return 0;
}

}  // namespace

std::optional<Plan> plan_for_upsampled(const PartStatistics& statistics, const Pins& pins,
                                       double bound) {
  Plan plan;
  plan.halvings = probing(statistics.values.device, [&] {
    Index halvings{};
    for (int axis : {kZ, kY, kX}) halvings[axis] = halvings_along(statistics, axis, bound);
    return halvings;
  });
  for (int axis : {kZ, kY, kX})
    if (plan.halvings[axis]) plan.transform.axes |= axis_bit(axis);
  if (!plan.transform.axes) return {};
  const double reach = statistics.type.is_float() ? bound : std::floor(bound);
  const std::optional<WaveletGrid> found =
      reach ? wavelet_grid(statistics, pins, Exact(reach) * kKnotStep, reach) : std::nullopt;
  if (!found) return {};
  plan.grid = with_substitutes(found->grid, statistics.kept, reach / 4), plan.step = found->step;
  plan.min_shift = -0.3, plan.max_shift = 0.3, plan.slides = true;
  return plan;
}

Pyramid linear_pyramid(const Plan& plan, const PartCells& cells) {
  std::vector<Level> levels;
  for (Index low = cells.values.shape;;) {
    AxisSet axes = 0;
    for (int axis : {kZ, kY, kX})
      axes |= plan.halvings[axis] > int64_t(levels.size()) ? axis_bit(axis) : 0;
    if (!axes) return Pyramid(cells.values.shape, std::move(levels), kLinearPyramid);
    low = half_shape(low, axes, 0);
    levels.push_back({axes, choose_block(low, cells.block_limit), plan.step});
  }
}

}  // namespace bpk
