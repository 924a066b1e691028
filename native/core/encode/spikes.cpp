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

size_t most_candidates(const Box& piece) {
  return size_t(cell_count(piece.shape()) / kCellsPerSpike + 64);
}

// The ordinary cells that pass a test. None if any piece has too many.
std::vector<Index> candidates(const PartStatistics& statistics, const CellTest& test,
                              Workers& workers) {
  const std::vector<Box> pieces = split(whole(statistics.values.shape));
  const CellType type = statistics.type;
  if (Device* const device = statistics.values.device) {
    Numbers most;
    for (const Box& piece : pieces) most.push_back(int64_t(most_candidates(piece)));
    return device->list_cells(type, statistics.values, statistics.skipped(), test,
                              {statistics.values.shape, pieces[0].shape()}, most);
  }
  std::vector<Index> all;
  const auto found = workers.map(pieces, [&](const Box& piece) {
    return list_cells(type, statistics.values.window(piece, type.size),
                      statistics.skipped().window(piece), test, most_candidates(piece));
  });
  for (size_t number = 0; number < pieces.size(); ++number) {
    if (!found[number]) return {};
    for (Index cell : *found[number]) {
      for (int axis = 0; axis < 4; ++axis) cell[axis] += pieces[number].start[axis];
      all.push_back(cell);
    }
  }
  return all;
}

template <class Judge>
std::vector<Index> those_that(const PartStatistics& statistics, const std::vector<Index>& cells,
                              Judge holds) {
  return probing(statistics.values.device, [&] {
    std::vector<Index> kept;
    std::copy_if(cells.begin(), cells.end(), std::back_inserter(kept), holds);
    return kept;
  });
}

// Those whose value few of the others share.
std::vector<Index> with_rare_values(const PartStatistics& statistics, std::vector<Index> cells) {
  const auto by_pattern = [&](const Index& a, const Index& b) {
    return statistics.pattern_at(a) < statistics.pattern_at(b);
  };
  std::stable_sort(cells.begin(), cells.end(), by_pattern);
  std::vector<Index> rare;
  for (auto first = cells.begin(), stop = first; first != cells.end(); first = stop) {
    stop = std::upper_bound(first, cells.end(), *first, by_pattern);
    if (stop - first <= kMostAlike) rare.insert(rare.end(), first, stop);
  }
  return rare;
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

  const std::vector<Index> far = candidates(statistics, {low - gap, high + gap}, workers);
  const std::vector<Index> rare =
      probing(statistics.values.device, [&] { return with_rare_values(statistics, far); });
  const auto is_beside_bulk = [&](const Index& cell) {
    bool found = false;
    each_beside(statistics, cell, [&](double it) { found |= !is_beyond(it, width); });
    return found;
  };
  const size_t abrupt = those_that(statistics, rare, is_beside_bulk).size();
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
  return those_that(
      statistics, candidates(statistics, {0, 0, jump}, workers), [&](const Index& cell) {
        double least = HUGE_VAL, most = -HUGE_VAL;
        each_beside(statistics, cell,
                    [&](double it) { least = std::min(least, it), most = std::max(most, it); });
        const double value = value_in(statistics, cell);
        return least <= most &&
               std::max(value - most, least - value) > std::max(jump, 2 * (most - least));
      });
}

}  // namespace bpk
