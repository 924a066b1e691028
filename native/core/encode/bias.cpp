#include "encode/bias.hpp"

namespace bpk {
namespace {

constexpr double kShare =
    0.00999;  // of the bound; the rest of 1% covers the rounding in anyone's sum
constexpr double kChance = 1.998;  // bounds, over the root of the number of cells
constexpr size_t kMaxBiasTrials = 7;
constexpr double kFarInBounds = 0x1p30;  // bounds

// In bounds.
struct MeanError {
  double bias, allowed;
};

MeanError measure_bias(const BoundViolations& found, const ErrorLimits& limits, int64_t cells) {
  if (!found.error_sum) return {0, 1};
  // Only what this round moves counts, or a chunk that is filled in steps would drift.
  if (limits.unclamped) cells = found.moved;
  const Exact bounds = limits.bound * (limits.relative ? found.magnitudes : Exact(cells));
  if (!bounds) return {INFINITY, 0};
  const auto in_bounds = [&](const Exact& sum) {
    return std::clamp((sum / bounds).to_double(), -kFarInBounds, kFarInBounds);
  };
  double allowed = allowed_bias(cells);
  if (limits.unclamped) allowed = std::max(allowed, kShare * in_bounds(found.magnitudes));
  return {in_bounds(found.error_sum), allowed};
}

}  // namespace

double allowed_bias(int64_t cells) {
  return std::max(kShare, kChance / std::sqrt(double(cells ? cells : 1)));
}

std::optional<BoundViolations> remove_bias(Quantised& quantised, const ErrorLimits& limits,
                                           int64_t cells) {
  double low = quantised.plan().min_shift, high = quantised.plan().max_shift, last_bias = 0;
  std::vector<double> tried;
  const auto was_tried = [&](double shift) {
    return std::count(tried.begin(), tried.end(), shift);
  };
  while (true) {
    BoundViolations found = quantised.verify_bound(limits);
    if (!limits.bound) return found;
    const auto [bias, allowed] = measure_bias(found, limits, cells);
    if (std::abs(bias) <= allowed) return found;
    double shift = quantised.plan().shift;
    (bias > 0 ? high : low) = shift;
    if (low >= high || tried.size() + 1 == kMaxBiasTrials) return {};
    // At first, a step is taken for two bounds.
    const double slope =
        tried.empty() ? 2 : std::max((bias - last_bias) / (shift - tried.back()), 0.01);
    tried.push_back(shift), last_bias = bias;
    shift = std::clamp(shift - bias / slope, low, high);
    if (was_tried(shift)) shift = (low + high) / 2;
    if (was_tried(shift) || std::isnan(shift)) return {};
    quantised.shift(shift);
  }
}

}  // namespace bpk
