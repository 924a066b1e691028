#include "encode/rewritable.hpp"

#include "encode/grids.hpp"
#include "encode/watermark.hpp"

namespace bpk {
namespace {

constexpr int kNestings = 6;           // the last leaves no error above 1% of the bound
constexpr double kNearly = 15.0 / 16;  // a fitted grid may be one of these very lattices
constexpr double kPlay = 0.45;         // short of moving what lies on a point, or is dry

// Thirds are cheapest, but only rounding to a narrower type makes their coarse points exact.
int first_nesting(CellType type) { return type.size < 8 ? 3 : 4; }

// Whether some values from inside the range are all multiples of the step, as the type rounds them.
bool holds_sample(const PartStatistics& statistics, double step) {
  const std::vector<Number>& sample = statistics.sample();
  const auto first = std::upper_bound(sample.begin(), sample.end(), statistics.lowest());
  const auto count = std::lower_bound(first, sample.end(), statistics.highest()) - first;
  for (ptrdiff_t n = 0; n < count; n += count / 256 | 1)
    if (!is_multiple(first[n].to_double(), step, statistics.type)) return false;
  return true;
}

// Into how many steps to cut the coarsest, in the order to try them. Values that lie on one of
// these lattices start there, so that a rewrite leaves them alone.
std::vector<int> nestings(const PartStatistics& statistics, const Exact& step,
                          const MaybeSource& source) {
  const int first = first_nesting(statistics.type);
  const Exact finest = spacing(statistics.median().abs(), statistics.type);
  std::vector<int> nests;
  for (int nest = 1; nest <= first << kNestings; nest = nest == 1 ? first : 2 * nest) {
    if (nest > 1 && step <= nest * finest) break;
    // A lattice finer than the values' own grid would cost more than keeping them exact.
    if (source && step / nest <= source->step * kNearly) break;
    nests.push_back(nest);
  }
  const auto start = std::find_if(nests.begin(), nests.end(), [&](int nest) {
    return holds_sample(statistics, (step / nest).double_below());
  });
  if (start != nests.end()) nests.erase(nests.begin(), start);
  return nests;
}

std::optional<Plan> nested_plan(const PartStatistics& statistics, const Grid& coarsest,
                                double bound, int nest) {
  if (nest == 1) return Plan(with_substitutes(coarsest, statistics.kept, bound));
  const Exact coarse = coarsest_step(statistics.type, bound);
  const Span span = span_for(statistics, coarse);
  const Exact reach = std::max(-span.lowest, span.highest).exact() + 2 * coarse;
  const Exact step =
      truncate(coarse / nest, std::max(50 - (reach * nest / coarse).floor_log2(), 1));
  const std::optional<Grid> grid = even_grid(statistics, step, 0, span, 1, 1);
  if (!grid || !grid->linear || !coarsest.linear) return {};
  Plan plan(with_substitutes(*grid, statistics.kept, bound));
  plan.nest = nest, plan.min_shift = -kPlay, plan.max_shift = kPlay;
  return plan;
}

}  // namespace

Exact coarsest_step(CellType type, double bound) {
  if (!type.is_float())
    return 2 * std::min(Exact(bound).floor(), power_of_two(8 * type.size - 2)) + 1;
  const Exact reach = std::min(Exact(bound), highest_of(type).exact() / 4);
  // Few bits make most points exact; the slack leaves room for a substitute of zero.
  return truncate(2 * reach * (1 - 0x1p-12), 8);
}

int finest_nesting(CellType type) { return first_nesting(type) << kNestings; }

double finest_nested_step(double coarsest, double least, CellType type) {
  for (int nest = finest_nesting(type); nest >= first_nesting(type); nest /= 2)
    if (coarsest >= nest * least) return coarsest / nest;
  return coarsest >= least ? coarsest : 0;
}

Pins rewritable_pins(const PartStatistics& statistics) {
  Pins ends;
  for (const Number end : {statistics.lowest(), statistics.highest()})
    ends.push_back({end, end, end, true});
  return with_zero_pin(statistics, 0, ends);
}

std::optional<Grid> coarsest_grid(const PartStatistics& statistics, double bound) {
  const Exact step = coarsest_step(statistics.type, bound);
  // The margin keeps the ends from deciding a tie that a later round would decide otherwise.
  return even_grid(statistics, step, 0, span_for(statistics, step), 1, 1);
}

Grid unclamped(Grid grid, const std::vector<uint64_t>& kept, double bound) {
  grid.lowest = to_pattern(lowest_of(grid), grid),
  grid.highest = to_pattern(highest_of(grid), grid);
  return with_substitutes(std::move(grid), kept, bound);
}

Lattices nested_lattices(const PartStatistics& statistics, const Grid& coarsest,
                         const MaybeSource& source, double bound) {
  const std::vector<int> nests =
      nestings(statistics, coarsest_step(statistics.type, bound), source);
  return [=, &statistics, tried = size_t(0)]() mutable {
    std::optional<Plan> plan;
    while (!plan && tried < nests.size())
      plan = nested_plan(statistics, coarsest, bound, nests[tried++]);
    return plan;
  };
}

}  // namespace bpk
