#include "encode/spikes.hpp"

#include "encode/cell_scans.hpp"

namespace bpk {
namespace {

constexpr int64_t kFewestCells = 4096, kCellsPerSpike = 32;
constexpr double kFarWidths = 4;     // of the bulk's range
constexpr double kLocalChanges = 4;  // times nearly the largest change between neighbours
constexpr double kLocalBounds = 8;
constexpr size_t kFewestFar = 3;  // fewer are as well off as fills
constexpr ptrdiff_t kMostAlike = 8;

double value_in(const PartStatistics& statistics, const Index& cell) {
  return statistics.type.to_double(statistics.pattern_at(cell));
}

// Calls visit(value) for the ordinary cells beside one, along x and y.
template <class Visit>
void each_beside(const PartStatistics& statistics, const Index& cell, Visit visit) {
  for (int axis : {kY, kX})
    for (int step : {-1, 1}) {
      Index other = cell;
      other[axis] += step;
      if (other[axis] >= 0 && other[axis] < statistics.values.shape[axis] &&
          statistics.is_ordinary(other))
        visit(value_in(statistics, other));
    }
}

// The ordinary cells that `is_spike` takes, among those that `list` finds in each piece. None if
// there are too many of the latter.
template <class List, class Judge>
std::vector<Index> spikes_among(const PartStatistics& statistics, Workers& workers, List list,
                                Judge is_spike) {
  const auto found = workers.map(split(whole(statistics.values.shape)), [&](const Box& piece) {
    std::optional<std::vector<Index>> cells = list(
        statistics.values.window(piece, statistics.type.size), statistics.skipped().window(piece),
        size_t(cell_count(piece.shape()) / kCellsPerSpike + 64));
    if (!cells) return cells;
    for (Index& cell : *cells)
      for (int axis = 0; axis < 4; ++axis) cell[axis] += piece.start[axis];
    cells->erase(std::remove_if(cells->begin(), cells->end(),
                                [&](const Index& it) { return !is_spike(it); }),
                 cells->end());
    return cells;
  });
  std::vector<Index> all;
  for (const auto& cells : found) {
    if (!cells) return {};
    all.insert(all.end(), cells->begin(), cells->end());
  }
  return all;
}

}  // namespace

std::vector<Index> far_spikes(const PartStatistics& statistics, double bound, Workers& workers) {
  if (statistics.values.size() < kFewestCells || !statistics.varies()) return {};
  const std::vector<Number>& sample = statistics.sample();
  const size_t trim = sample.size() / kCellsPerSpike;
  const double low = sample[trim].to_double(), high = sample[sample.size() - 1 - trim].to_double();
  const double width = high - low, gap = kFarWidths * std::max(width, 2 * bound);
  const auto is_beyond = [&](double value, double by) {
    return value < low - by || value > high + by;
  };
  if (!width || !(is_beyond(statistics.lowest().to_double(), gap) ||
                  is_beyond(statistics.highest().to_double(), gap)))
    return {};
  // In a long tail, about as many cells lie halfway out.
  const auto halfway = std::count_if(sample.begin(), sample.end(), [&](Number it) {
    return is_beyond(it.to_double(), width) && !is_beyond(it.to_double(), gap);
  });
  if (halfway > 2) return {};

  std::vector<Index> far = spikes_among(
      statistics, workers,
      [&](Cells<const void> values, Holes holes, size_t most) {
        return cells_outside(statistics.type, values, holes, low - gap, high + gap, most);
      },
      [](const Index&) { return true; });
  const auto by_pattern = [&](const Index& a, const Index& b) {
    return statistics.pattern_at(a) < statistics.pattern_at(b);
  };
  std::stable_sort(far.begin(), far.end(), by_pattern);
  std::vector<Index> rare;
  size_t abrupt = 0;
  for (auto first = far.begin(), stop = first; first != far.end(); first = stop) {
    stop = std::upper_bound(first, far.end(), *first, by_pattern);
    if (stop - first <= kMostAlike) rare.insert(rare.end(), first, stop);
  }
  for (const Index& cell : rare) {
    bool beside_bulk = false;
    each_beside(statistics, cell, [&](double it) { beside_bulk |= !is_beyond(it, width); });
    abrupt += beside_bulk;
  }
  return rare.size() >= kFewestFar && 4 * abrupt >= 3 * rare.size() ? rare : std::vector<Index>();
}

std::vector<Index> local_spikes(const PartStatistics& statistics, double bound, Workers& workers) {
  if (statistics.values.size() < kFewestCells || !statistics.varies()) return {};
  std::vector<double> changes = to_doubles(statistics.type, statistics.pairs().cells);
  const std::vector<double> beside = to_doubles(statistics.type, statistics.pairs().neighbours);
  if (changes.empty()) return {};
  for (size_t n = 0; n < changes.size(); ++n) changes[n] = std::abs(changes[n] - beside[n]);
  const auto large = changes.end() - 1 - changes.size() / kCellsPerSpike;
  std::nth_element(changes.begin(), large, changes.end());
  const double jump = std::max(kLocalChanges * *large, kLocalBounds * bound);
  if (!(jump < statistics.highest().to_double() - statistics.lowest().to_double())) return {};
  return spikes_among(
      statistics, workers,
      [&](Cells<const void> values, Holes holes, size_t most) {
        return peaks_along_rows(statistics.type, values, holes, jump, most);
      },
      [&](const Index& cell) {
        double least = HUGE_VAL, most = -HUGE_VAL;
        each_beside(statistics, cell,
                    [&](double it) { least = std::min(least, it), most = std::max(most, it); });
        const double value = value_in(statistics, cell);
        return least <= most &&
               std::max(value - most, least - value) > std::max(jump, 2 * (most - least));
      });
}

}  // namespace bpk
