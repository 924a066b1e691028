#include "encode/strategy.hpp"

#include "encode/arithmetic.hpp"
#include "encode/bias.hpp"
#include "encode/choose.hpp"
#include "encode/even_spacing.hpp"
#include "encode/fills.hpp"
#include "encode/grids.hpp"
#include "encode/ladder.hpp"
#include "encode/lossless_rival.hpp"
#include "encode/point_offsets.hpp"
#include "encode/rewritable.hpp"
#include "encode/small_values.hpp"
#include "encode/spikes.hpp"
#include "encode/upsampling.hpp"
#include "encode/watermark.hpp"

namespace bpk {
namespace {

// A model saves more on a lattice than on a wavelet, so plans of up to so many times the smallest
// size without one are still worth trying with it.
constexpr double kLatticeShare = 1.12, kWaveletShare = 1.02;

constexpr int64_t kCellsPerCrossing =
    2048;  // with more patches at thresholds, a ladder may be smaller
constexpr int64_t kFewBytes = 8192;
constexpr int64_t kClassBytes = 20;    // that a spike takes as a special cell
constexpr int64_t kSpikeBytes = 2000;  // ten times what one may cost in a wavelet

// A lossy plan may turn out biased, so each way of coding ends with one that has no loss.
class Strategy {
 public:
  Strategy(const Assembler& assembler, const BlockLimit& block_limit,
           const PyramidLimit& pyramid_limit, const WriteOptions& options, int version)
      : assembler_(assembler),
        statistics_(assembler.statistics),
        floats_(statistics_.type.is_float()),
        block_limit_(block_limit),
        pyramid_limit_(pyramid_limit),
        rewritable_(options.header.rewritable || options.nested),
        watermark_(options.watermark),
        version_(version) {}

  EncodedPart run(const Goal& goal) {
    EncodedPart encoded = encode(goal);
    encoded.may_lose_to_lossless |= has_own_classes_;
    return encoded;
  }

 private:
  EncodedPart encode(Goal goal) {
    if (goal.floor) return encode_floored(goal);
    if (goal.measure == BPK_POINTWISE_ERROR) {
      if (floats_) return encode_relative(goal.bound);
      const bool has_zeros = statistics_.may_have_zeros();
      EncodedPart encoded = encode(goal_for_integers(goal.bound));
      encoded.may_lose_to_lossless |= has_zeros;
      return encoded;
    }
    mark_outliers(goal);
    if (!statistics_.varies()) return encode_constant();
    if (goal.bound && watermark_ && !rewritable_) apply_watermark(goal);
    Attempt best = by_progression(is_free() ? goal.bound : 0);
    if (best && !best->payload_size()) return std::move(*best);
    MaybeSource source =
        watermark_ && !goal.bound ? watermarked_grid(statistics_, watermark_) : MaybeSource();
    if (!source) source = find_source_grid(statistics_);
    const bool is_even = best.has_value();
    const bool doubtful =
        goal.bound && (is_even || may_lose_to_lossless(statistics_, source, goal.bound));
    // Then it differs from the lossless coding only in a few fixed costs.
    const bool is_exact = is_as_good_as_lossless(goal, source);
    keep_smaller(best, encode_varied(goal, source));
    if (goal.bound && goal.pinned && !rewritable_) try_more_classes(goal, best);
    best->may_lose_to_lossless = doubtful && (!is_exact || best->size() < kFewBytes) &&
                                 (is_even || !is_too_busy_for(statistics_, best->size()));
    return std::move(*best);
  }

  // Whether a value may be changed to any other.
  bool is_free() const { return !rewritable_ && !statistics_.watermark; }

  // Where the type has no room for it, a nested lattice is recognised too, but only the bound's
  // own.
  void apply_watermark(Goal& goal) {
    statistics_.watermark =
        unit_at(statistics_.magnitude().to_double(), statistics_.type, watermark_);
    if (statistics_.watermark) return;
    rewritable_ = true;
    if (goal.bound != component_bound(assembler_.header)) goal.bound = 0;
  }

  // Fills and spikes each hide the other.
  void mark_outliers(const Goal& goal) {
    const auto mark_far_spikes = [&] {
      const std::vector<Index> spikes =
          goal.pinned ? far_spikes(statistics_, goal.bound, assembler_.workers)
                      : std::vector<Index>();
      if (!spikes.empty()) statistics_.mark_spikes(spikes);
    };
    mark_far_spikes();
    const Fills fills = mark_fills(statistics_, goal.bound);
    if (!fills.values.empty()) mark_far_spikes();
    has_own_classes_ |= fills.differ_without_bound;
  }

  EncodedPart encode_varied(const Goal& goal, const MaybeSource& source) {
    if (!statistics_.varies()) return encode_constant();
    if (goal.bound && goal.pinned) pin(goal);
    if (statistics_.watermark) clamp_to_watermark(statistics_, pins_);
    const bool has_thresholds = !statistics_.thresholds().empty();
    if (statistics_.width() <= goal.bound && !rewritable_ && !has_thresholds)
      if (Attempt flat = flatten(goal.bound)) return std::move(*flat);
    Attempt best = by_dictionary(goal.bound, source);
    EncodedPart encoded = encode_on(goal, source);
    const int64_t cells = statistics_.values.size(), patched = encoded.patched;
    keep_smaller(best, std::move(encoded));
    if (has_thresholds && kCellsPerCrossing * patched > cells && goal.measure == BPK_ABS_ERROR &&
        !rewritable_)
      keep_smaller(best, encode_on_ladder(assembler_, this->cells(pins_), goal));
    if (goal.bound && goal.measure == BPK_ABS_ERROR && is_free() && version_ > 1)
      if (const std::optional<Plan> plan = plan_for_upsampled(statistics_, pins_, goal.bound))
        keep_smaller(best, assembler_.run(*plan, this->cells(pins_), {goal.bound, goal.bound}));
    // The sample may have promised a grid that much of the part is not on.
    if (source && 32 * patched > cells) keep_smaller(best, encode_on(goal, {}));
    return std::move(*best);
  }

  // Some cells are better off as a class, which shows only once the part is coded.
  void try_more_classes(const Goal& goal, Attempt& best) {
    if (!statistics_.varies()) return;
    const int64_t cells = statistics_.values.size();
    if (assembler_.effort.search && 8 * best->size() < cells) {
      const std::vector<Index> spikes = local_spikes(statistics_, goal.bound, assembler_.workers);
      // Too few to matter, or so many that they are cheap as they are.
      const auto count = int64_t(spikes.size());
      if (count * kSpikeBytes < best->size() || count * kClassBytes > best->size()) return;

      statistics_.mark_spikes(spikes);
      keep_smaller(best, encode_varied(goal, source_if_varied()));
    } else if (has_scattered_values(statistics_)) {
      statistics_.mark_fill(0);
      keep_smaller(best, encode_varied(goal, source_if_varied()));
    } else if (best->coded->grid.words() > 1 || 32 * best->patched > cells) {
      if (const std::optional<ErrorTally> errors = mark_small_values(statistics_, goal)) {
        EncodedPart rest = statistics_.varies() ? encode_lossless({}) : encode_constant();
        rest.coded->errors = measured_errors(errors->findings(), statistics_.counted());
        rest.reframe(assembler_.header, assembler_.number);
        keep_smaller(best, std::move(rest));
      }
    }
  }

  MaybeSource source_if_varied() const {
    return statistics_.varies() ? find_source_grid(statistics_) : MaybeSource();
  }

  // On a ladder, or under just the floor or just the share, if that is smaller.
  EncodedPart encode_floored(const Goal& goal) {
    const Goal absolute{BPK_ABS_ERROR, goal.floor};
    mark_outliers(absolute);
    if (!statistics_.varies() || goal.bound * statistics_.magnitude().to_double() <= goal.floor)
      return encode(absolute);
    const std::vector<Number>& sample = statistics_.sample();
    const auto floored = std::count_if(sample.begin(), sample.end(), [&](Number it) {
      return goal.at(it.to_double()) <= 4 * goal.floor;
    });
    pin(absolute);
    Attempt best = encode_on_ladder(assembler_, cells(pins_), goal);
    const bool mostly_floored = 2 * size_t(floored) >= sample.size() || !floats_;
    const bool both = !best;
    if (both || mostly_floored) keep_smaller(best, encode_varied(absolute, source_if_varied()));
    pins_.clear();
    if (both || !mostly_floored) keep_smaller(best, encode({goal.measure, goal.bound}));
    best->may_lose_to_lossless = statistics_.values.size() <= kAlwaysRivalled;
    return std::move(*best);
  }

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
    pins_ = with_zero_pin(statistics_, goal.bound, lone);
    // Dry cells must not be drawn to zero across a threshold.
    for (const uint64_t threshold : statistics_.thresholds())
      if (!pins_.empty() && !pins_.back().lone &&
          pins_.back().covers(from_pattern(threshold, statistics_.type)))
        pins_ = with_zero_pin(statistics_, 0, lone);
  }

  // As one value, which the bound allows, unless that is biased.
  Attempt flatten(double bound) {
    const std::vector<Number>& sample = statistics_.sample();
    double sum = 0;
    for (const Number value : sample) sum += value.to_double() / double(sample.size());
    if (const double unit = statistics_.watermark) sum = std::rint(sum / unit) * unit;
    const Number mean = floats_ ? sum : std::rint(sum);
    const Span ends = clamps_of(statistics_);
    const Number value =
        pins_.empty() ? std::clamp(mean, ends.lowest, ends.highest) : pins_[0].value;
    const Plan plan(constant_grid(statistics_.type, value));
    if (statistics_.keeps(plan.grid.lowest)) return {};
    return assembler_.run(plan, cells(pins_), {bound, bound});
  }

  Attempt by_progression(double bound) {
    if (version_ == 1) return {};
    Attempt encoded = encode_as_progression(assembler_, cells({}), bound);
    return encoded || !bound ? std::move(encoded) : by_progression(0);
  }

  Attempt by_dictionary(double bound, const MaybeSource& source) {
    std::optional<Dictionary> it = find_dictionary(statistics_, bound, source, assembler_.workers);
    if (!it) return {};
    return assembler_.run_table(std::move(it->points), it->table, cells(pins_), {});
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
    const bool varied = statistics_.varies();
    statistics_.mark_zeros();
    has_own_classes_ |= varied && !statistics_.varies();
    if (!statistics_.varies()) return encode_constant();
    Attempt best = by_progression(0);
    if (best && !best->payload_size()) return std::move(*best);
    const double typical = share * statistics_.median().abs().to_double();
    const bool doubtful = may_lose_to_lossless(statistics_, find_source_grid(statistics_), typical);
    pins_ = lone_ends(statistics_, share, true);
    Attempt encoded =
        first_unbiased(relative_lattices(statistics_, share), 0, {share, share, true});
    if (encoded && !statistics_.thresholds().empty() &&
        kCellsPerCrossing * encoded->patched > statistics_.values.size()) {
      if (Attempt ladder = encode_on_ladder(assembler_, cells(pins_), {BPK_POINTWISE_ERROR, share}))
        keep_smaller(encoded, std::move(ladder));
    }
    keep_smaller(best, by_dictionary(typical / 16, {}));
    keep_smaller(best, encoded ? std::move(*encoded) : encode_lossless({}));
    best->may_lose_to_lossless = doubtful;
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
    return {statistics_.type,      {statistics_.values, {}}, {classes, classes.owner},
            block_limit_,          pyramid_limit_,           pins,
            statistics_.palette(), statistics_.thresholds()};
  }

  Chooser chooser(const Pins& pins) {
    return {statistics_, cells(pins), assembler_.effort, assembler_.workers};
  }

  const Assembler& assembler_;
  PartStatistics& statistics_;
  const bool floats_;
  const BlockLimit block_limit_;
  const PyramidLimit pyramid_limit_;
  bool rewritable_;
  const double watermark_;  // the finest unit, if there is one
  const int version_;
  Pins pins_;
  bool has_own_classes_ = false;  // which the lossless coding would not have
};

}  // namespace

EncodedPart encode_to_goal(const Assembler& assembler, const Goal& goal,
                           const BlockLimit& block_limit, const PyramidLimit& pyramid_limit,
                           const WriteOptions& options) {
  return Strategy(assembler, block_limit, pyramid_limit, options, goal.version).run(goal);
}

}  // namespace bpk
