// The half of Chooser that searches for the step that just meets an RMSE.
#include "encode/bias.hpp"
#include "encode/choose.hpp"
#include "encode/lattices.hpp"
#include "encode/root_finding.hpp"
#include "encode/sample.hpp"

namespace bpk {
namespace {

constexpr double kBiasedLoad = 1.25;  // sends the search on to a somewhat finer step

struct Trial {
  Plan plan;
  double load, shift;
};

}  // namespace

std::optional<Plan> Chooser::for_rmse(double rmse, const MaybeSource& source) {
  std::vector<Family> families{[&](double step) { return lattice_at(source, step); }};
  if (effort_.search) {
    if (source) families.push_back([this](double step) { return lattice_at({}, step); });
    for (const Transform& it : transforms())
      families.push_back([this, it](double step) { return wavelet(it.axes, it.depth, 0, step); });
  }
  const int64_t guess = setting_of_size(rmse) + kOctave * 7 / 4;
  const Family* family = &families[0];
  int64_t start = guess;
  if (families.size() > 1) {
    const PartCells sample = take_sample(cells_, rmse, persistent());
    const ErrorLimits none;
    std::optional<double> least;
    for (const Family& candidate : families) {
      const std::optional<Calibrated> found = calibrate(candidate, sample, rmse, guess, 0.985, 5);
      if (!found) continue;
      if (const double size = bits(sample, found->plan, &none).total(); !least || size < *least)
        least = size, family = &candidate, start = found->setting;
    }
  }
  const auto deepening = [&](double step) {
    std::optional<Plan> plan = (*family)(step);
    if (plan) plan->deepen = &effort_;
    return plan;
  };
  const std::optional<Calibrated> found = calibrate(deepening, cells_, rmse, start, 0.997, 7);
  if (!found) return {};
  return found->plan;
}

// The largest setting that meets the error without bias, and its plan.
std::optional<Chooser::Calibrated> Chooser::calibrate(const Family& family, const PartCells& cells,
                                                      double rmse, int64_t start, double enough,
                                                      int most_trials) {
  const int64_t counted = ordinary(cells);
  // The margin covers the rounding in anyone's sum of squares.
  const Exact allowed = Exact(rmse) * std::sqrt(double(counted)) * 999999999 / 1000000000;
  Workers alone;
  std::vector<Trial> trials;
  double shift = 0;  // the last that served, and likely near the next
  const auto trial_of = [&](const Plan& plan) -> const Trial& {
    for (const Trial& it : trials)
      if (it.plan == plan) return it;
    Plan moved = plan;
    moved.shift = shift;
    Quantised quantised(std::move(moved), cells, is_whole(cells) ? workers_ : alone);
    const std::optional<BoundViolations> found = remove_bias(quantised, {INFINITY, rmse}, counted);
    if (found) shift = quantised.plan().shift;
    const double load =
        found ? std::min((found->root_squares / allowed).to_double(), 0x1p30) : kBiasedLoad;
    return trials.emplace_back(Trial{plan, load, shift});
  };

  const int64_t highest = std::max((statistics_.width().floor_log2() + 7) * kOctave, start);
  RootFinder finder(start, setting_of_size(rmse) - kOctave, highest, enough, most_trials);
  while (!finder.done()) {
    const std::optional<Plan> plan = family(size_of_setting(finder.setting()));
    finder.report(plan ? trial_of(*plan).load : INFINITY);
  }
  if (!finder.result()) return {};
  Plan plan = family(size_of_setting(*finder.result())).value();
  plan.shift = trial_of(plan).shift;
  return Calibrated{*finder.result(), std::move(plan)};
}

// With no bound on single values, points and rounding may move by half a step.
std::optional<Plan> Chooser::lattice_at(const MaybeSource& source, double step) {
  if (step / 2 == 0) return {};
  std::optional<Plan> plan = plain_lattice(statistics_, cells_.pins, source, step / 2);
  if (!plan) return {};
  const bool anchored =
      std::any_of(cells_.pins.begin(), cells_.pins.end(), [&](const ValuePin& pin) {
        return is_region(statistics_, pin) || is_frequent(statistics_, pin);
      });
  plan->min_shift = -0.5, plan->max_shift = 0.5, plan->slides = plan->grid.linear && !anchored;
  return lattice_plans(std::move(*plan))[0];
}

}  // namespace bpk
