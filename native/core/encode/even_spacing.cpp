#include "encode/even_spacing.hpp"

#include "encode/arithmetic.hpp"
#include "encode/error_tally.hpp"

namespace bpk {
namespace {

constexpr int64_t kSpacingProbes = 8, kFewestSpaced = 32;
constexpr size_t kJudgedValues = 1024;
constexpr int64_t kCellsPerMiss = 32;
// Of bit patterns. A further rounding, as in a change of units, leaves misses that cost little.
constexpr int64_t kNearMiss = 3;
constexpr double kMaxTerm = 1 << 30;

int64_t miss_between(uint64_t pattern, uint64_t decoded, CellType type) {
  return type.sign_extended((pattern - decoded) & type.all_bits());
}

// Among narrower floats, any smooth row comes that near to a line.
bool is_near(int64_t miss, CellType type) {
  return type.is_float() && type.size == 8 && -kNearMiss <= miss && miss <= kNearMiss;
}

double nearest_single(double value) { return float(value); }

// The usual difference between neighbours, if most have the same. It is then refined along a row.
std::optional<double> spacing_along_rows(const PartStatistics& statistics) {
  const Index& shape = statistics.values.shape;
  if (shape[kX] < 3 || statistics.values.size() < kFewestSpaced) return {};
  const CellType type = statistics.type;
  const double noise = type.is_float() ? spacing(statistics.magnitude(), type).to_double() : 0;
  // From a cell to the one so far after it.
  const auto rise = [&](const Index& from, int64_t cells) {
    Index to = from;
    to[kX] += cells;
    if (!statistics.is_ordinary(from) || !statistics.is_ordinary(to)) return double(NAN);
    return std::abs(error_between(statistics.pattern_at(from), statistics.pattern_at(to), type));
  };
  const Tiling starts({shape[kBatch], shape[kZ], shape[kY], shape[kX] - 2}, {1, 1, 1, 1});
  const std::vector<int64_t> places = spread_places(kSpacingProbes, starts.size());
  std::vector<std::pair<double, Index>> even;
  for (const int64_t place : places) {
    const Index cell = starts.origin(place);
    const double step = rise(cell, 1);
    if (step > 1.5 * noise && std::abs(rise(cell, 2) - 2 * step) <= 4 * noise)
      even.emplace_back(step, cell);
  }
  if (2 * even.size() <= places.size()) return {};
  std::sort(even.begin(), even.end());
  if (even[even.size() / 2].first - even[0].first > 4 * noise) return {};
  auto [step, from] =
      *std::min_element(even.begin(), even.begin() + even.size() / 2 + 1,
                        [](const auto& a, const auto& b) { return a.second[kX] < b.second[kX]; });
  for (int64_t cells = 2; noise && cells < shape[kX] - from[kX]; cells *= 2) {
    const double distance = rise(from, cells), steps = std::rint(distance / step);
    // At first the step is too rough to count by.
    const bool plain = std::abs(distance - step * double(cells)) <= 8 * noise;
    if (steps > 0) step = distance / (plain ? double(cells) : steps);
  }
  return step;
}

// With the fewest decimal digits that keep it within `slack`.
double shortest_decimal(double value, double slack) {
  double power = 1;
  for (int digits = 0; digits <= 22; ++digits, power *= 10)
    if (const double rounded = std::rint(value * power) / power; std::abs(rounded - value) <= slack)
      return rounded;
  return value;
}

// The ways in which arange, linspace and their like may have made the values.
std::vector<Progression> formulas(const PartStatistics& statistics, double rough) {
  const CellType type = statistics.type;
  if (!type.is_float()) return {{false, false, statistics.lowest().wrapped(), uint64_t(rough)}};
  const double lowest = statistics.lowest().to_double(), highest = statistics.highest().to_double();
  const double steps = std::rint((highest - lowest) / rough), step = (highest - lowest) / steps;
  const double noise = spacing(statistics.magnitude(), type).to_double();
  const double low = shortest_decimal(lowest, noise / 2),
               high = shortest_decimal(highest, noise / 2);
  const double decimal = shortest_decimal(step, 2 * noise / steps);
  std::vector<Progression> found;
  const auto add = [&](bool divides, bool single, double start, double by) {
    if (Progression::is_moderate(by) && (!start || Progression::is_moderate(start)))
      found.push_back(
          {divides, single, start ? kDouble.nearest_float(start) : 0, kDouble.nearest_float(by)});
  };
  for (const double start : {0.0, lowest, low, highest, high}) {
    const double toward = start == highest || start == high ? -decimal : decimal;
    for (const bool single : {false, true}) {
      if (single && type.size == 8) continue;
      const auto in_type = [single](double it) { return single ? nearest_single(it) : it; };
      const double from = in_type(start);
      for (const double by :
           {decimal, step, (high - low) / steps, std::abs(in_type(start + toward) - from)})
        add(false, single, from, in_type(by));
      add(true, single, from, in_type(shortest_decimal(1 / step, 2 * noise / steps / step / step)));
    }
  }
  return found;
}

// Finds a cell's term, and judges what that decodes to.
class Terms {
 public:
  Terms(const Progression& formula, CellType type)
      : formula_(formula), type_(type), start_(kDouble.to_double(formula.start)) {
    const double step = kDouble.to_double(formula.step);
    inverse_ = formula.divides ? step : 1 / step;
  }

  std::optional<int32_t> of(uint64_t pattern) const {
    const double term =
        type_.is_float() ? std::rint((from_pattern(pattern, type_).to_double() - start_) * inverse_)
                         : double(((pattern - formula_.start) & type_.all_bits()) / formula_.step);
    if (!(std::abs(term) < kMaxTerm)) return {};
    return int32_t(term);
  }

 private:
  const Progression& formula_;
  const CellType type_;
  const double start_;
  double inverse_;
};

// The one that gives most of a sample exactly, among those that give nearly all within the bound.
std::optional<Progression> best_formula(const PartStatistics& statistics, double rough,
                                        double bound) {
  const CellType type = statistics.type;
  std::vector<uint64_t> sample = statistics.draw_pairs(kJudgedValues).cells;
  std::optional<Progression> best;
  int64_t most_exact = -1;
  for (const Progression& formula : formulas(statistics, rough)) {
    const Terms terms(formula, type);
    int64_t exact = 0, missed = 0;
    for (const uint64_t pattern : sample) {
      const std::optional<int32_t> term = terms.of(pattern);
      const uint64_t decoded = formula.pattern(term.value_or(0), type);
      exact += decoded == pattern;
      missed += decoded != pattern && !is_near(miss_between(pattern, decoded, type), type) &&
                !(std::abs(error_between(pattern, decoded, type)) < bound);
    }
    if (missed * kCellsPerMiss <= int64_t(sample.size()) && exact > most_exact)
      best = formula, most_exact = exact;
  }
  return best;
}

// Takes from the terms what a cell's coordinates foretell, and then the least that is left.
bool take_slopes(const PartStatistics& statistics, Cells<int32_t> terms, Progression& formula) {
  const Index& shape = terms.shape;
  const Tiling cells(shape, {1, 1, 1, 1});
  for (int axis = 0; axis < 4; ++axis) {
    Numbers rises;
    for (const int64_t place : spread_places(4 * kSpacingProbes, cells.size())) {
      Index cell = cells.origin(place), before = cell;
      if (shape[axis] == 1) break;
      cell[axis] ? --before[axis] : ++cell[axis];
      if (statistics.is_ordinary(cell) && statistics.is_ordinary(before))
        rises.push_back(int64_t(*terms.window({cell, cell}).data) -
                        *terms.window({before, before}).data);
    }
    std::sort(rises.begin(), rises.end());
    formula.slopes[axis] = rises.empty() ? 0 : rises[rises.size() / 2];
  }
  const Array<const uint8_t> holes = on_host(statistics.skipped());
  const auto each_rest = [&](auto visit) {
    each_row(shape, [&](int64_t b, int64_t z, int64_t y) {
      const Index& slopes = formula.slopes;
      int32_t* row = terms.row(b, z, y);
      const uint8_t* hidden = holes.row(b, z, y);
      for (int64_t x = 0, base = b * slopes[kBatch] + z * slopes[kZ] + y * slopes[kY];
           x < shape[kX]; ++x)
        if (!hidden || !hidden[x]) visit(row[x], row[x] - base - x * slopes[kX]);
    });
  };
  int64_t least = INT64_MAX, most = INT64_MIN;
  each_rest(
      [&](int32_t&, int64_t rest) { least = std::min(least, rest), most = std::max(most, rest); });
  if (most - least > kMaxNarrow) return false;
  each_rest([&](int32_t& term, int64_t rest) { term = int32_t(rest - least); });
  formula.first = int32_t(least);
  return true;
}

}  // namespace

Attempt encode_as_progression(const Assembler& assembler, const PartCells& cells, double bound) {
  const PartStatistics& statistics = assembler.statistics;
  const CellType type = statistics.type;
  const std::optional<double> rough =
      probing(statistics.values.device, [&] { return spacing_along_rows(statistics); });
  if (!rough || *rough >= 0x1p53 || statistics.skipped().data != cells.classes.data) return {};
  if (!statistics.thresholds().empty()) bound = 0;
  std::optional<Progression> formula = best_formula(statistics, *rough, bound);
  if (!formula) return {};

  const Terms terms(*formula, type);
  const auto points = Array<int32_t>::zeros(statistics.values.shape);
  const uint64_t bottom = type.order(statistics.extremes().lowest),
                 top = type.order(statistics.extremes().highest);
  const auto is_inner = [&](uint64_t pattern) {
    return bottom < type.order(pattern) && type.order(pattern) < top && !statistics.keeps(pattern);
  };
  // Beside a value that ends near zero there may be dry cells, which must not move.
  const auto may_move = [&](uint64_t pattern) {
    return is_inner(pattern) && std::abs(type.to_double(pattern)) > bound;
  };
  ErrorTally tally({BPK_ABS_ERROR, bound}, 0);
  std::vector<BoundViolations::Patch> misses;
  int64_t far_misses = 0;
  const bool fits = statistics.all_ordinary([&](int64_t place, uint64_t pattern) {
    const std::optional<int32_t> term = terms.of(pattern);
    if (!term) return false;
    const uint64_t decoded = formula->pattern(points.data[place] = *term, type);
    double error = decoded == pattern ? 0 : error_between(pattern, decoded, type);
    if (decoded != pattern &&
        !(std::abs(error) < bound && may_move(pattern) && is_inner(decoded))) {
      const int64_t miss = miss_between(pattern, decoded, type);
      misses.push_back({place, miss}), far_misses += !is_near(miss, type), error = 0;
    }
    tally.add(0, error);
    return far_misses * kCellsPerMiss <= 2 * statistics.values.size();
  });
  if (!fits || !tally.holds() || !take_slopes(statistics, points, *formula)) return {};
  return assembler.run_progression(points, *formula, cells, tally.findings(), misses);
}

}  // namespace bpk
