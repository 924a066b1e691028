#include "encode/lossless_rival.hpp"

#include "encode/arithmetic.hpp"
#include "encode/error_tally.hpp"
#include "encode/point_offsets.hpp"

namespace bpk {
namespace {

constexpr int64_t kOrderProbes = 128;
constexpr double kBitsPerValue = 2;  // at the least, for each that a sample does not hold twice
constexpr double kNearSteps = 4;     // a bound below so many of the values' own steps saves little

// Apart from a background that most cells may share.
bool values_recur(const std::vector<Number>& sample) {
  size_t again = 0, distinct = 0;
  for (size_t n = 1; n < sample.size(); ++n)
    if (sample[n] != sample[sample.size() / 2]) ++(sample[n] == sample[n - 1] ? again : distinct);
  return 32 * again >= distinct;
}

// Whether rows that change do so as a polynomial would, or only in rare jumps.
bool probe_order(const PartStatistics& statistics) {
  constexpr int kCells = 4;
  Index corners = statistics.values.shape;
  if ((corners[kX] -= kCells - 1) <= 0) return true;
  const Tiling starts(corners, {1, 1, 1, 1});
  // Of all types, only doubles have so many digits that a bend of a few of the last is no chance.
  const CellType type = statistics.type;
  const double noise =
      type.is_float() && type.size == 8 ? 4 * spacing(statistics.magnitude(), type).to_double() : 0;
  int orderly = 0, rough = 0;
  for (const int64_t place : spread_places(kOrderProbes, starts.size())) {
    Index cell = starts.origin(place);
    double rises[kCells - 1];
    bool ordinary = statistics.is_ordinary(cell);
    for (double& rise : rises) {
      const uint64_t before = statistics.pattern_at(cell);
      ++cell[kX], ordinary &= statistics.is_ordinary(cell);
      rise = error_between(before, statistics.pattern_at(cell), type);
    }
    const int changes = (rises[0] != 0) + (rises[1] != 0) + (rises[2] != 0);
    const double bend = std::abs(rises[2] - 2 * rises[1] + rises[0]);
    if (ordinary && changes) ++(changes == 1 || bend <= noise ? orderly : rough);
  }
  return orderly >= rough;
}

bool is_orderly(const PartStatistics& statistics) {
  return probing(statistics.values.device, [&] { return probe_order(statistics); });
}

}  // namespace

bool may_lose_to_lossless(const PartStatistics& statistics, const MaybeSource& source,
                          double bound) {
  if (statistics.values.size() <= kAlwaysRivalled) return true;
  if (source ? bound < source->step
             : !bound || rough_log2(bound / kNearSteps) < pattern_spacing(statistics))
    return true;
  if (statistics.type.is_float() &&
      bound < kNearSteps * spacing(statistics.magnitude(), statistics.type))
    return true;
  return (values_recur(statistics.sample()) &&
          dictionary_may_pay(statistics, source ? source->step.to_double() : 0)) ||
         has_scattered_values(statistics) || is_orderly(statistics);
}

bool is_too_busy_for(const PartStatistics& statistics, int64_t bytes) {
  if (statistics.values.size() <= kAlwaysRivalled || !statistics.varies()) return false;
  const std::vector<Number>& sample = statistics.sample();
  size_t distinct = 0;
  for (size_t n = 1; n < sample.size(); ++n) distinct += sample[n] != sample[n - 1];
  const double values = double(distinct) / double(sample.size()) * double(statistics.ordinary());
  return kBitsPerValue * values > 8 * double(bytes) && 8 * distinct > sample.size() &&
         !is_orderly(statistics);
}

bool has_scattered_values(const PartStatistics& statistics) {
  const CellType type = statistics.type;
  const Pairs& pairs = statistics.pairs();
  size_t zeros = 0, alone = 0;
  for (size_t n = 0; n < pairs.size(); ++n) {
    const bool zero = type.order(pairs.cells[n]) == type.order(0);
    zeros += zero, alone += !zero && type.order(pairs.neighbours[n]) == type.order(0);
  }
  return 2 * zeros > pairs.size() && 3 * alone >= pairs.size() - zeros;
}

}  // namespace bpk
