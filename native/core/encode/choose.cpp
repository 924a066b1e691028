#include "encode/choose.hpp"

#include "encode/bias.hpp"
#include "encode/grids.hpp"
#include "encode/sample.hpp"
#include "encode/side_layers.hpp"

namespace bpk {
namespace {

// After a wavelet this much larger than the lattice, no other is tried.
constexpr double kHopeless = 1.15;
// A wavelet rings beside dry regions, so there it must be clearly smaller.
constexpr double kDryShare = 0.9;
// It is also far slower than a quiet lattice, so in a large part it does not win a near tie.
constexpr double kQuietShare = 0.97;
// A sample's tiles have more edges than the part, which costs a wavelet more.
constexpr double kTileBias = 0.96;
constexpr double kMinStep = 1.5, kMaxStep = 3;  // of the coefficients, in bounds
// The corrections' best share of the bits, in a sparse stream and in any other.
constexpr double kSparseFixShare = 0.27, kFixShare = 0.15;
constexpr double kQuietBits = 1.5;  // per cell, of a lattice
constexpr double kSmoothBits = 1;   // per cell; below that, a pyramid may be worth more levels
// Per cell; beyond that, rounding noise is small and the lattice always wins.
constexpr double kDenseBits = 7;
// Of a trial's bits. Only a small part counts on it, since a large one would pay too much time.
constexpr double kReroundedShare = 0.92;
constexpr Rerounding kQuickRerounding{1, 4000};
constexpr int64_t kThoroughReroundingCells = 40000;
// Up to here, a trial's time goes by its bands, so it gets a level less.
constexpr int64_t kSmallCells = 1 << 19;
// Most of the dead zone goes by the neighbours, through the rate weight.
constexpr double kRounding = 0.46;
constexpr double kWaveletShift = 0.3;       // steps either way; at most a bound
constexpr int64_t kSharedSample = 1 << 15;  // cells, from which threads shorten a trial
constexpr int64_t kShallow = 8;             // planes; so few may well be unrelated channels

// Rerounding takes time by the coefficient, and saves the largest share where they are few.
bool is_sparse(AxisSet axes, double bits_per_cell) {
  return bits_per_cell < (axes & axis_bit(kZ) ? 0.4 : 1);
}

// Rounding to an integer forgives up to half a unit more.
double reach_of(const Grid& grid, double bound) {
  return grid.is_float() ? bound : std::floor(bound) + 0.49;
}

}  // namespace

Chooser::Chooser(const PartStatistics& statistics, PartCells cells, const Effort& effort,
                 Workers& workers)
    : statistics_(statistics), cells_(std::move(cells)), effort_(effort), workers_(workers) {}

Plan Chooser::lattice(const Plan& plan, double bound) {
  const std::vector<Plan> plans = lattice_plans(plan);
  if (plans.size() == 1 || !effort_.search) return plans[0];
  return cheapest(take_sample(cells_, bound ? bound : 1), plans).second;
}

Plan Chooser::for_bound(const Plan& given, double bound) {
  if (!effort_.search || given.grid.words() > 1) return lattice(given, bound);
  const PartCells sample = take_sample(cells_, bound, persistent());
  const double cells = double(cells_.values.size()), reach = reach_of(given.grid, bound);
  const auto [lattice_bits, lattice] = cheapest(sample, lattice_plans(given));
  if (lattice_bits >= kDenseBits * cells) return lattice;

  const bool quiet = lattice_bits < kQuietBits * cells;
  // In bounds; a first guess, which the trial refines.
  double step = quiet ? 2.2 : 1.85;
  const bool small = cells <= kSmallCells && !is_whole(sample);
  const bool dry = std::any_of(cells_.pins.begin(), cells_.pins.end(), [&](const ValuePin& pin) {
    return pin.lowest < pin.highest && is_region(statistics_, pin);
  });
  const ErrorLimits limits{bound, bound};
  const double share = dry ? kDryShare : quiet && cells > kSmallCells ? kQuietShare : 1;
  double best_bits = lattice_bits * share, fix_share = 0;
  std::optional<Plan> best;
  for (const Transform& it : transforms()) {
    const std::optional<Plan> plan = wavelet(it.axes, it.depth - small, reach, step * reach);
    if (!plan) break;
    const Bits trial = bits(sample, *plan, &limits);
    const bool credited = !dry && cells <= kSmallCells && is_sparse(it.axes, trial.total() / cells);
    const double total = trial.total() * (credited ? kReroundedShare : 1);
    if (total < best_bits)
      best_bits = total, best = plan, fix_share = trial.fixes / (total ? total : 1);
    // Planes that are alike gain from a transform across them, so no other need be tried.
    if (total > kHopeless * lattice_bits || (it.axes & axis_bit(kZ) && resembles(cells_, 1))) break;
  }
  if (!best) return lattice;

  const bool sparse = is_sparse(best->transform.axes, best_bits / cells);
  // The corrections' share grows with about the fourth power of the step. The best share varies
  // with the data, so the step goes only half the way.
  const double wanted = sparse ? kSparseFixShare : kFixShare;
  step *= std::sqrt(std::sqrt(std::sqrt(wanted / std::max(fix_share, 1e-3))));
  step = std::clamp(step, kMinStep, kMaxStep);
  Plan plan = wavelet(best->transform.axes, best->transform.depth + small, reach, step * reach)
                  .value_or(*best);
  if (sparse) plan.rerounding = kQuickRerounding;
  plan.deepen = best_bits < kSmoothBits * cells ? &effort_ : nullptr;
  return plan;
}

Tuning Chooser::first_tuning(const Plan& plan, double bound) {
  if (!plan.is_wavelet()) return {{0, 2, persistent(), kCoarseStepIncrease}, 1.8};
  const Exact step = (Exact(plan.step) * plan.grid.step).scaled(plan.grid.exponent);
  Transform transform = plan.transform;
  transform.depth += plan.deepen != nullptr, transform.coarse_step_increase = kCoarseStepIncrease;
  return {transform, (step / reach_of(plan.grid, bound)).to_double()};
}

std::optional<Plan> Chooser::tuned(const Tuning& tuning, const Plan& lattice, double bound) {
  if (const Transform& it = tuning.transform; it.axes) {
    if (it.axes & ~cells_.pyramid_limit.axes) return {};
    const double reach = reach_of(lattice.grid, bound);
    std::optional<Plan> plan = wavelet(it.axes, it.depth, reach, tuning.step * reach);
    if (!plan) return {};
    plan->transform = it, plan->rate_weight = tuning.rate_weight;
    plan->block_size = block_size(tuning.large);
    plan->rerounding = {tuning.passes, kThoroughReroundingCells};
    return plan;
  }
  Plan plan = lattice;
  plan.flat = tuning.flat, plan.block_size = block_size(tuning.large);
  if (tuning.shift) {
    if (lattice.grid.step < 16 || anchor_of(statistics_, cells_.pins)) return {};
    const std::optional<Grid> grid =
        shifted(lattice.grid, Exact((tuning.shift & 15) - 16) / 16, statistics_.watermark);
    if (!grid) return {};
    plan.grid = *grid;
  }
  return with_special(std::move(plan));
}

// The axes and depths worth trying.
std::vector<Transform> Chooser::transforms() const {
  const Index& shape = cells_.values.shape;
  const AxisSet planes = axis_bit(kY) | axis_bit(kX);
  std::vector<Transform> found;
  if (shape[kY] < 8 && shape[kX] >= 64) found.push_back({axis_bit(kX), 3});
  if (shape[kY] >= 8 && shape[kZ] >= 8) found.push_back({axis_bit(kZ) | planes, 2});
  if (shape[kY] >= 8) found.push_back({planes, 2});
  const auto is_barred = [this](const Transform& it) {
    return it.axes & ~cells_.pyramid_limit.axes;
  };
  found.erase(std::remove_if(found.begin(), found.end(), is_barred), found.end());
  return found;
}

bool Chooser::persistent() {
  if (!persistent_) persistent_ = persists(cells_);
  return *persistent_;
}

BlockSize Chooser::block_size(bool large) const {
  return large ? BlockSize::kLarge : usual_block_size(cells_.values.shape);
}

int64_t Chooser::ordinary(const PartCells& cells) const {
  if (is_whole(cells)) return statistics_.ordinary();
  return std::max<int64_t>(
      cells.classes ? count_pattern(1, cells.classes, {}, 0) : cells.values.size(), 1);
}

// Pinned values become special where they are many, and the plan would not give them.
Plan Chooser::with_special(Plan plan) const {
  plan.special.clear();
  const auto mark = [&](const ValuePin& pin) {
    if (is_frequent(statistics_, pin))
      plan.special.push_back(plain_pattern(pin.value, cells_.type));
  };
  for (const ValuePin& pin : cells_.pins)
    // Where the values run out at the pin, a wavelet's clamp costs less than an exact outline.
    if (plan.is_wavelet() ? statistics_.lowest() < pin.lowest && pin.lowest <= pin.highest &&
                                pin.highest < statistics_.highest()
                          : !pin.point_on(clamped(plan.grid, cells_.pins)))
      mark(pin);
  for (const ValuePin& pin : cells_.pins)
    if (plan.is_wavelet() && pin.lone) mark(pin);
  return plan;
}

std::vector<Plan> Chooser::lattice_plans(Plan plan) const {
  plan.block_size = block_size(effort_.thorough);
  const int64_t depth = cells_.values.shape[kZ];
  std::vector<Plan> plans(1 + (1 < depth && depth <= kShallow), with_special(std::move(plan)));
  if (plans.size() > 1) plans[1].flat = true;
  return plans;
}

// `bound` is 0 if single values have none.
std::optional<Plan> Chooser::wavelet(AxisSet axes, int depth, double bound, double step) {
  if (!std::isfinite(step)) return {};
  if (cells_.type.is_float() && step < 4 * spacing(statistics_.magnitude(), cells_.type)) return {};
  const std::optional<WaveletGrid> found = wavelet_grid(statistics_, cells_.pins, step, bound);
  if (!found) return {};
  Plan plan(with_substitutes(found->grid, statistics_.kept, step / 4));
  plan.transform = {axes, depth, axes & axis_bit(kZ) && persistent()};
  plan.step = found->step;
  plan.min_shift = -kWaveletShift, plan.max_shift = kWaveletShift, plan.slides = true;
  plan.watermark = statistics_.watermark;
  plan.block_size = block_size(effort_.thorough);
  plan.reach = bound / step * double(found->step);
  plan.rounding = kRounding, plan.rate_weight = kRateWeight;
  if (bound) plan.transform.coarse_step_increase = kCoarseStepIncrease;
  return with_special(std::move(plan));
}

// The first of the plans that take the fewest bits, and those bits.
std::pair<double, Plan> Chooser::cheapest(const PartCells& sample,
                                          const std::vector<Plan>& plans) const {
  std::vector<double> sizes;
  for (const Plan& plan : plans) sizes.push_back(bits(sample, plan, nullptr).values);
  const auto least = std::min_element(sizes.begin(), sizes.end());
  return {*least, plans[least - sizes.begin()]};
}

// What the part's values would take by this plan, and what meeting the limits would.
Chooser::Bits Chooser::bits(const PartCells& sample, const Plan& plan,
                            const ErrorLimits* limits) const {
  const double scale = double(cells_.values.size()) / double(sample.values.size());
  Workers alone;
  Workers& workers = sample.values.size() < kSharedSample ? alone : workers_;
  Quantised quantised(plan, sample, workers);
  double values = estimate_layer(quantised.bands(), effort_, scale, workers);
  if (plan.is_wavelet() && scale > 1) values *= kTileBias;
  if (!plan.special.empty()) {
    PartCells plain = sample;
    plain.classes = {};
    values += estimate_classes(plain.with_special(plan.special, workers).classes, effort_, scale,
                               workers);
  }
  if (!limits) return {values, 0};
  const std::optional<BoundViolations> found = remove_bias(quantised, *limits, ordinary(sample));
  if (!found) return {INFINITY, 0};
  return {values, estimate_fixes(*found, sample.values.size()) * scale};
}

}  // namespace bpk
