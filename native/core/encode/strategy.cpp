#include "encode/strategy.hpp"

#include "encode/arithmetic.hpp"
#include "encode/bias.hpp"
#include "encode/choose.hpp"
#include "encode/fills.hpp"
#include "encode/grids.hpp"
#include "encode/point_offsets.hpp"
#include "encode/rewritable.hpp"

namespace bpk {
namespace {

// A model saves more on a lattice than on a wavelet, so plans of up to so many times the smallest
// size without one are still worth trying with it.
constexpr double kLatticeShare = 1.12, kWaveletShare = 1.02;

using Attempt = std::optional<EncodedPart>;

// Of two that are as large, the first stays.
void keep_smaller(Attempt& best, Attempt other) {
  if (other && (!best || other->size() < best->size())) best = std::move(other);
}

// A lossy plan may turn out biased, so each way of coding ends with one that has no loss.
class Strategy {
 public:
  Strategy(const Assembler& assembler, const BlockLimit& block_limit, bool rewritable)
      : assembler_(assembler),
        statistics_(assembler.statistics),
        floats_(statistics_.type.is_float()),
        block_limit_(block_limit),
        rewritable_(rewritable) {}

  EncodedPart encode(Goal goal) {
    if (goal.measure == BPK_POINTWISE_ERROR) {
      if (floats_) return encode_relative(goal.bound);
      goal = goal_for_integers(goal.bound);
    }
    mark_fills(statistics_, goal.bound);
    if (!statistics_.varies()) return encode_constant();
    if (goal.bound && goal.pinned) pin(goal);
    if (statistics_.width() <= goal.bound && !rewritable_)
      if (Attempt flat = flatten(goal.bound)) return std::move(*flat);
    const MaybeSource source = find_source_grid(statistics_);
    Attempt best = by_dictionary(goal.bound, source);
    EncodedPart encoded = encode_on(goal, source);
    // The sample may have promised a grid that much of the part is not on.
    const bool misled = source && 32 * encoded.patched > statistics_.values.size();
    keep_smaller(best, std::move(encoded));
    if (misled) keep_smaller(best, encode_on(goal, {}));
    return std::move(*best);
  }

 private:
  // The error that the value nearest zero allows.
  Goal goal_for_integers(double share) {
    if (statistics_.may_have_zeros()) statistics_.mark_fill(0);
    if (statistics_.empty()) return {};
    const Number nearest = std::max({statistics_.lowest(), -statistics_.highest(), Number(0)});
    return {BPK_ABS_ERROR, (share * nearest.exact()).floor().double_below()};
  }

  void pin(const Goal& goal) {
    if (rewritable_) {
      pins_ = rewritable_pins(statistics_);
      return;
    }
    Pins lone = lone_ends(statistics_, goal.bound);
    if (goal.measure == BPK_RMSE)
      for (ValuePin& it : lone) it = fenced(statistics_, it);
    pins_ = with_zero_pin(statistics_, goal.bound, std::move(lone));
  }

  // As one value, which the bound allows, unless that is biased.
  Attempt flatten(double bound) {
    const std::vector<Number>& sample = statistics_.sample();
    double sum = 0;
    for (const Number value : sample) sum += value.to_double() / double(sample.size());
    const Number mean = floats_ ? sum : std::rint(sum);
    const Number value = pins_.empty()
                             ? std::clamp(mean, statistics_.lowest(), statistics_.highest())
                             : pins_[0].value;
    const Plan plan(constant_grid(statistics_.type, value));
    if (statistics_.keeps(plan.grid.lowest)) return {};
    return assembler_.run(plan, cells(pins_), {bound, bound});
  }

  Attempt by_dictionary(double bound, const MaybeSource& source) {
    Array<int32_t> points = dictionary_points(statistics_, bound, source, assembler_.workers);
    if (!points) return {};
    return assembler_.run_dictionary(std::move(points), cells(pins_));
  }

  EncodedPart encode_on(const Goal& goal, const MaybeSource& source) {
    if (statistics_.empty() || is_as_good_as_lossless(goal, source)) return encode_lossless(source);
    const double bound = goal.bound;
    const bool at_zero =
        std::any_of(pins_.begin(), pins_.end(), [](const ValuePin& it) { return it.value == 0; });
    const MaybeSource lossy = at_zero ? through_zero(source) : source;
    Attempt encoded;
    if (rewritable_)
      encoded = encode_rewritable(bound, source);
    else if (goal.measure != BPK_RMSE)
      encoded = encode_absolute(bound, lossy);
    else if (const std::optional<Plan> plan = chooser(pins_).for_rmse(bound, lossy))
      encoded = assembler_.run(*plan, cells(pins_), {INFINITY, bound});
    else
      return encode_on({BPK_ABS_ERROR, bound}, source);
    return encoded ? std::move(*encoded) : encode_lossless(source);
  }

  // Whether the bound allows no coarser step than the values have anyway.
  bool is_as_good_as_lossless(const Goal& goal, const MaybeSource& source) const {
    if (!goal.bound) return true;
    if (!source) return rough_log2(goal.bound) + 1 <= (floats_ ? pattern_spacing(statistics_) : 0);
    const Exact reach = Exact(goal.bound) * (goal.measure == BPK_ABS_ERROR ? 2 : 4);
    return reach < source->step && !(source->slack && 2 * source->slack <= reach);
  }

  Attempt encode_absolute(double bound, const MaybeSource& source) {
    const ErrorLimits limits{bound, bound};
    const bool thorough = assembler_.effort.thorough;
    Lattices lattices = absolute_lattices(statistics_, pins_, source, bound);
    if (thorough) lattices = only_unbiased(std::move(lattices), limits);
    const std::optional<Plan> lattice = lattices();
    if (!lattice) return {};
    Chooser choices = chooser(pins_);
    const Plan plan = choices.for_bound(*lattice, bound);
    if (thorough && lattice->grid.words() == 1)
      return refine(choices, choices.first_tuning(plan, bound), *lattice, bound);
    Attempt encoded = assembler_.run(plan, cells(pins_), limits);
    if (!encoded && plan.is_wavelet())
      encoded = assembler_.run(choices.lattice(*lattice, bound), cells(pins_), limits);
    return encoded ? std::move(encoded) : first_unbiased(lattices, bound, limits);
  }

  Attempt encode_rewritable(double bound, const MaybeSource& source) {
    const std::optional<Grid> coarsest = coarsest_grid(statistics_, bound);
    if (!coarsest) return {};
    return first_unbiased(nested_lattices(statistics_, *coarsest, source, bound), bound,
                          {bound, bound, false, unclamped(*coarsest, statistics_.kept, bound)});
  }

  EncodedPart encode_relative(double share) {
    mark_fills(statistics_, 0);
    statistics_.mark_zeros();
    if (!statistics_.varies()) return encode_constant();
    pins_ = lone_ends(statistics_, share, true);
    Attempt encoded =
        first_unbiased(relative_lattices(statistics_, share), 0, {share, share, true});
    Attempt best = by_dictionary(share * statistics_.median().abs().to_double() / 16, {});
    keep_smaller(best, encoded ? std::move(*encoded) : encode_lossless({}));
    return std::move(*best);
  }

  Attempt first_unbiased(const Lattices& lattices, double bound, const ErrorLimits& limits) {
    Chooser choices = chooser(pins_);
    while (const std::optional<Plan> plan = lattices())
      if (Attempt encoded = assembler_.run(choices.lattice(*plan, bound), cells(pins_), limits))
        return encoded;
    return {};
  }

  Lattices only_unbiased(Lattices lattices, const ErrorLimits& limits) {
    return [this, lattices = std::move(lattices), limits]() -> std::optional<Plan> {
      while (const std::optional<Plan> plan = lattices()) {
        Quantised quantised(*plan, cells(pins_), assembler_.workers);
        if (remove_bias(quantised, limits, statistics_.ordinary())) return quantised.plan();
      }
      return {};
    };
  }

  // Searches with tables alone. The best lattice and the best wavelet then compete with the coder.
  Attempt refine(Chooser& choices, const Tuning& start, const Plan& lattice, double bound) {
    const ErrorLimits limits{bound, bound};
    const Progress& progress = assembler_.progress;
    Assembler trials = assembler_;
    trials.coder = nullptr, trials.progress = progress.standing();
    std::vector<std::pair<int64_t, Plan>> smallest;  // of each kind, in the order that they came
    int64_t least = INT64_MAX;
    double left = 0.5;
    search_tunings(statistics_.values.shape, start, [&](const Tuning& tuning) -> double {
      progress.report(0.5 - (left *= 0.92));
      const std::optional<Plan> plan = choices.tuned(tuning, lattice, bound);
      const Attempt trial = plan ? trials.run(*plan, cells(pins_), limits) : std::nullopt;
      if (!trial) return INFINITY;
      const auto rival = std::find_if(smallest.begin(), smallest.end(), [&](const auto& it) {
        return it.second.is_wavelet() == plan->is_wavelet();
      });
      if (rival == smallest.end())
        smallest.emplace_back(trial->size(), *plan);
      else if (trial->size() < rival->first)
        *rival = {trial->size(), *plan};
      least = std::min(least, trial->size());
      return double(trial->size());
    });

    std::vector<Plan> finalists;
    for (const auto& [size, plan] : smallest)
      if (double(size) <= (plan.is_wavelet() ? kWaveletShare : kLatticeShare) * double(least))
        finalists.push_back(plan);
    Attempt best;
    Assembler final = assembler_;
    for (size_t done = 0; done < finalists.size(); ++done) {
      const double share = 0.5 / double(finalists.size()), begun = 0.5 + share * double(done);
      final.progress = progress.between(begun, begun + share);
      keep_smaller(best, final.run(finalists[done], cells(pins_), limits));
    }
    return best;
  }

  EncodedPart encode_lossless(MaybeSource source) {
    if (!floats_ && !source) source = SourceGrid{};
    std::optional<Grid> grid;
    if (source)
      grid = even_grid(statistics_, source->step, source->phase,
                       {statistics_.lowest(), statistics_.highest()}, 0, 0);
    if (!grid) {
      statistics_.mark_zeros();
      if (statistics_.empty()) return encode_constant();
      grid = pattern_grid(statistics_);
    } else if (!source->slack) {  // point offsets need a grid of one word
      grid = with_phases_apart(*grid, statistics_);
    }
    const Plan plan(with_substitutes(*grid, statistics_.kept, 0));
    return run_exactly(chooser({}).lattice(plan, 0));
  }

  EncodedPart encode_constant() {
    // A grid has no minus zero.
    if (statistics_.lowest() == 0 && statistics_.extremes().lowest) statistics_.mark_zeros();
    const Number value = statistics_.empty() ? 0 : statistics_.lowest();
    return run_exactly(Plan(constant_grid(statistics_.type, value)));
  }

  EncodedPart run_exactly(const Plan& plan) { return assembler_.run(plan, cells({}), {0}).value(); }

  PartCells cells(const Pins& pins) const {
    const Array<uint8_t>& classes = statistics_.classes();
    return {statistics_.type,
            {statistics_.values, {}},
            {classes, classes.owner},
            block_limit_,
            pins,
            statistics_.palette()};
  }

  Chooser chooser(const Pins& pins) {
    return {statistics_, cells(pins), assembler_.effort, assembler_.workers};
  }

  const Assembler& assembler_;
  PartStatistics& statistics_;
  const bool floats_;
  const BlockLimit block_limit_;
  const bool rewritable_;
  Pins pins_;
};

}  // namespace

EncodedPart encode_to_goal(const Assembler& assembler, const Goal& goal,
                           const BlockLimit& block_limit, bool rewritable) {
  return Strategy(assembler, block_limit, rewritable).encode(goal);
}

}  // namespace bpk
