#include "encode/grids.hpp"

#include "encode/arithmetic.hpp"
#include "encode/cell_scans.hpp"
#include "encode/watermark.hpp"

namespace bpk {
namespace {

constexpr int kPhases = 8;
constexpr size_t kPhasePairs = 1024;  // of neighbours, to look at
constexpr double kMaxReach = 0x1p62;  // of an integer lattice, whose step must fit 64 bits
constexpr double kMaxLinearInteger =
    0x1p50;  // below it, the quantiser's doubles find the right cell

// Lifting needs seven bits of headroom in a word, and a coefficient's step some finer points.
constexpr int64_t kMaxWaveletPoints = 1 << 24;
constexpr int kPointsPerStep[] = {64, 32, 16};
constexpr double kPush = 0.375;  // steps beyond an end of the range
constexpr int kShiftBits = 10;   // of a step, to which a shift is exact

// Half the median difference between neighbours: of their values, or of their bit patterns.
Exact half_change(const Grid& grid, const Pairs& pairs) {
  std::vector<uint64_t> changes(pairs.size());
  const int signs = grid.has_signs();
  for (size_t n = 0; n < changes.size(); ++n) {
    const uint64_t a = pairs.cells[n], b = pairs.neighbours[n];
    if (grid.linear)  // magnitudes sort as their patterns do
      changes[n] = to_pattern(std::abs(grid.to_double(b) / 2 - grid.to_double(a) / 2), kDouble);
    else
      changes[n] =
          (std::max(a << signs, b << signs) - std::min(a << signs, b << signs)) >> (1 + signs);
  }
  if (changes.empty()) return 0;
  radix_sort(changes);
  const uint64_t median = changes[changes.size() / 2];
  return grid.linear ? Exact(kDouble.to_double(median)) : Exact(median);
}

// Gives a long grid two words, the high one with differences that a predictor can sum.
Grid in_words(Grid grid, const PartStatistics& statistics, const Exact& step) {
  if (grid.last <= uint64_t(kMaxNarrow)) return grid;
  const Exact typical = 2 * half_change(grid, statistics.pairs()) / step;
  const int typical_bits = typical < 1 ? 0 : typical.floor_log2() + 1;
  grid.low_bits = std::min(std::max(bit_length(grid.last) - 31, typical_bits - 16), 32);
  return grid;
}

// Of a number that an int holds.
int floor_of(double value) { return int(value) - (value < int(value)); }

// A point of the lattice that makes neighbours differ least often.
Exact quietest_phase(const PartStatistics& statistics, const Exact& step) {
  const Number first = statistics.sample()[0];
  if (statistics.width() >= step.scaled(14)) return first.exact();
  std::vector<double> here = to_doubles(statistics.type, statistics.pairs().cells);
  std::vector<double> beside = to_doubles(statistics.type, statistics.pairs().neighbours);
  const double base = first.to_double(), unit = step.double_below();
  for (std::vector<double>* heights : {&here, &beside})
    for (double& height : *heights)
      if (!std::isfinite(height = (height - base) / unit)) return first.exact();
  int best = 0, fewest = INT32_MAX;
  for (int phase = 0; phase < kPhases; ++phase) {
    const auto cell = [lift = double(phase) / kPhases](double height) {
      return floor_of(height + lift + 0x1p-10);
    };
    int crossings = 0;
    for (size_t n = 0; n < here.size(); ++n)
      crossings += std::min(std::abs(cell(here[n]) - cell(beside[n])), 2);
    if (crossings < fewest) fewest = crossings, best = phase;
  }
  return first.exact() + step * (0.5 - double(best) / kPhases);
}

// The next value up or down, which the type must have.
uint64_t neighbour(uint64_t pattern, bool up, CellType type, Number room) {
  if (!type.is_float()) return (up ? pattern + 1 : pattern - 1) & type.all_bits();
  if (pattern & ~type.sign_bit())
    return up == bool(pattern & type.sign_bit()) ? pattern - 1 : pattern + 1;
  if (!up) return type.sign_bit() | 1;
  // Hardware that flushes subnormals would take the very next float for zero.
  const uint64_t normal = uint64_t(1) << type.fraction_bits();
  return from_pattern(normal, type) <= room ? normal : 1;
}

}  // namespace

Span clamps_of(const PartStatistics& statistics) {
  return {statistics.lower_clamp.value_or(statistics.lowest()),
          statistics.upper_clamp.value_or(statistics.highest())};
}

Span span_for(const PartStatistics& statistics, const Exact& step) {
  const Span range = clamps_of(statistics);
  if (statistics.width() < step * kMaxNarrow) return range;
  const std::vector<Number>& sample = statistics.sample();
  const size_t trim = sample.size() / 200;
  const Exact low = sample[trim].exact(), high = sample[sample.size() - 1 - trim].exact();
  const Exact room = step.scaled(20);
  if (high - low > room) return range;
  const CellType type = statistics.type;
  const auto in_type = [&](const Exact& end) {
    return type.is_float() ? rounded_to(end.to_double(), type) : rounded_to(end.to_uint64(), type);
  };
  return {in_type(std::max(low - room, range.lowest.exact())),
          in_type(std::min(high + room, range.highest.exact()))};
}

Grid constant_grid(CellType type, Number value) {
  Grid grid{type};
  grid.linear = type.is_float() || value.abs() < kMaxLinearInteger;
  grid.lowest = grid.highest = plain_pattern(value, type);
  return grid;
}

std::optional<Grid> even_grid(const PartStatistics& statistics, const Exact& step,
                              const Exact& phase, Span span, int64_t below, int64_t above) {
  Grid grid{statistics.type};
  grid.lowest = plain_pattern(span.lowest, grid), grid.highest = plain_pattern(span.highest, grid);
  grid.linear =
      grid.is_float() || std::max(-span.lowest, span.highest).exact() + step < kMaxLinearInteger;
  const auto nearest = [&](Number value) { return ((value.exact() - phase) / step + 0.5).floor(); };
  const Exact first = nearest(span.lowest) - below * grid.linear;
  const Exact last = nearest(span.highest) + above * grid.linear - first;
  const Exact origin = phase + first * step;
  if (grid.linear)
    grid.exponent = std::min({step.lowest_bit(), (origin ? origin : step).lowest_bit(), 900});
  const Exact whole_origin = origin.scaled(-grid.exponent),
              whole_step = step.scaled(-grid.exponent);
  if (grid.linear ? std::max({whole_origin.abs(), whole_step, last}) >= kExactLimit
                  : !origin.is_integer() || !step.is_integer() || std::max(step, last) >= 0x1p64)
    return {};
  grid.origin = whole_origin.to_uint64(), grid.step = whole_step.to_uint64();
  grid.last = last.to_uint64();
  if (grid.linear && !grid.is_exact()) return {};
  return in_words(std::move(grid), statistics, step);
}

Grid pattern_grid(const PartStatistics& statistics, double share) {
  const Extremes& extremes = statistics.extremes();
  const int unused = unused_bits(statistics);
  Grid grid{statistics.type};
  grid.linear = false, grid.lowest = extremes.lowest, grid.highest = extremes.highest;
  // A step up may cross into the next binade, whose patterns lie twice as far apart.
  const Exact safe = Exact(share) * (1 - 0x1p-40);
  const Exact reach = std::max(safe / (1 + safe), safe / 2).scaled(grid.fraction_bits() - unused);
  grid.origin = extremes.smallest, grid.step = (2 * reach.to_uint64() + 1) << unused;
  const uint64_t largest =
      std::max(grid.lowest & ~grid.sign_bit(), grid.highest & ~grid.sign_bit());
  grid.last = (largest - grid.origin + grid.step / 2) / grid.step;
  return in_words(grid, statistics, grid.step);
}

std::optional<Grid> lattice_grid(const PartStatistics& statistics, double bound, MaybeSource source,
                                 std::optional<Number> anchor) {
  const bool floats = statistics.type.is_float();
  Exact reach = bound, step, unit = 1, base = 0;
  if (statistics.watermark) {
    unit = statistics.watermark, source.reset();
    step = floor_to(2 * watermarked_reach(statistics, bound), unit);
    if (step <= 0) return {};
  } else if (floats) {
    const Exact coarse = power_of_two(reach.floor_log2() + 1);
    const Exact finest = spacing(statistics.magnitude(), statistics.type);
    unit = std::min(std::max(finest, coarse.scaled(-10)), coarse);
    step = floor_to(2 * reach, unit);
  } else {
    reach = std::min({reach, statistics.width(), Exact(kMaxReach)});
    step = 2 * reach.floor() + 1;
    if (!source) source = SourceGrid{};
  }
  if (const Exact steps = source ? source_reach(statistics, *source, reach) : -1; steps >= 0) {
    // An odd multiple gives each cell as many source values, which is worth a shorter step.
    const Exact odd = (2 * steps + 1) * source->step;
    if (!floats || odd > step * (15.0 / 16)) step = odd, unit = source->step, base = source->phase;
  }
  const Exact phase = anchor ? anchor->exact() : quietest_phase(statistics, step);
  return even_grid(statistics, step, base + floor_to(phase - base, unit),
                   span_for(statistics, step), 1, 1);
}

std::optional<WaveletGrid> wavelet_grid(const PartStatistics& statistics, const Pins& pins,
                                        const Exact& step, double bound) {
  const Span range = clamps_of(statistics);
  // Pinned cells go beyond the ends, so that the clamp takes most of their ringing away.
  bool below = false, above = false;
  for (const ValuePin& pin : pins)
    below |= pin.lowest <= range.lowest, above |= pin.highest >= range.highest;
  for (const int points : kPointsPerStep) {
    // A power of two converts fastest, but a search for an RMSE needs finer control.
    const Exact mark = statistics.watermark;
    const Exact unit = mark ? mark * truncate(std::max(step / points / mark, Exact(1)), 1)
                            : truncate(step / points, bound ? 1 : 11);
    const int64_t margin = (step * kPush / unit).round().to_int64();
    if (statistics.width() / unit >= kMaxWaveletPoints - 2 - 2 * margin) continue;
    std::optional<Grid> grid =
        even_grid(statistics, unit, 0, range, margin * below, margin * above);
    if (!grid || !grid->linear) return {};
    // Anything up to twice the bound would do; less leaves a smaller error behind.
    // Between a threshold and the bound, only half of that is sure to be free.
    const Exact correction = !statistics.thresholds().empty()
                                 ? (bound ? Exact(bound) * 0.95 : step / 2)
                             : bound        ? Exact(bound) * 1.75
                             : pins.empty() ? 0
                                            : step;
    grid->correction = int32_t((correction / unit).to_int64());
    return WaveletGrid{std::move(*grid), int32_t((step / unit).round().to_int64())};
  }
  return {};
}

Grid with_phases_apart(Grid grid, const PartStatistics& statistics) {
  const Index& shape = statistics.values.shape;
  if (!grid.linear || !grid.is_float() || shape[kBatch] * shape[kZ] == 1) return grid;
  const Pairs& pairs = statistics.pairs();
  uint64_t bits = 0;
  size_t rises = 0;
  for (size_t n = 0; n < pairs.size(); n += 1 + pairs.size() / kPhasePairs) {
    const double change = grid.to_double(pairs.neighbours[n]) - grid.to_double(pairs.cells[n]);
    const auto rise = int64_t(std::rint(std::ldexp(change, -grid.exponent) / double(grid.step)));
    bits |= uint64_t(rise), rises += rise != 0;
  }
  if (rises >= kPhasePairs / 16)
    grid.low_bits = std::max(grid.low_bits, std::min(__builtin_ctzll(bits), 32));
  return grid;
}

std::optional<Grid> shifted(Grid grid, const Exact& points, double watermark) {
  if (!grid.linear) return {};
  const int finer = watermark ? std::max(grid.exponent - Exact(watermark).lowest_bit(), 0)
                              : std::max(kShiftBits - bit_length(grid.step), 0);
  grid.step <<= finer, grid.exponent -= finer;
  const Exact unit = watermark ? Exact(watermark).scaled(-grid.exponent) : 1;
  const Exact origin =
      Exact(int64_t(grid.origin)).scaled(finer) + (points * grid.step / unit).round() * unit;
  grid.origin = origin.to_uint64();
  if (origin.abs() >= kExactLimit || !grid.is_exact()) return {};
  return grid;
}

Grid with_substitutes(Grid grid, const std::vector<uint64_t>& kept, double bound) {
  const auto is_kept = [&](uint64_t pattern) {
    return std::any_of(kept.begin(), kept.end(),
                       [&](uint64_t it) { return grid.order(it) == grid.order(pattern); });
  };
  const Number room = std::min(Number(bound / 0x1p13), from_pattern(grid.highest, grid));
  const uint64_t bottom = grid.order(grid.lowest), top = grid.order(grid.highest);
  grid.substitutes.clear();
  for (const uint64_t pattern : kept) {
    if (grid.order(pattern) < bottom || grid.order(pattern) > top) continue;
    // Upwards, unless the values from there to the end of the range are all kept.
    for (const bool up : {true, false}) {
      uint64_t other = pattern;
      while (is_kept(other) && grid.order(other) != (up ? top : bottom))
        other = neighbour(other, up, grid, room);
      if (is_kept(other)) continue;
      grid.substitutes.push_back({pattern, other});
      break;
    }
  }
  return grid;
}

}  // namespace bpk
