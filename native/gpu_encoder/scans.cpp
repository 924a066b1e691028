// A part's statistics.
#include <numeric>

#include "cuda_device.hpp"

namespace bpk::gpu {
namespace {

jobs::Ends find_ends(Queue& queue, std::string_view function, CellType type, jobs::FindEnds job) {
  const auto lock = queue.enter();
  const int64_t groups = groups_for(job.values.count);
  job.results = queue.stage<jobs::Ends>(size_t(groups));
  queue.launch("scans", function, type, groups, job);
  queue.wait();
  // Minus zero comes before zero.
  const auto before = [type](uint64_t a, uint64_t b) {
    return std::pair(type.order(a), b) < std::pair(type.order(b), a);
  };
  jobs::Ends all = job.results[0];
  for (const jobs::Ends* it = job.results + 1; it != job.results + groups; ++it) {
    all.below += it->below, all.above += it->above;
    if (!it->found) continue;
    if (!all.found || before(it->lowest, all.lowest)) all.lowest = it->lowest;
    if (!all.found || before(all.highest, it->highest)) all.highest = it->highest;
    all.smallest = std::min(all.smallest, it->smallest), all.bits |= it->bits, all.found = true;
  }
  return all;
}

}  // namespace

std::optional<Extremes> CudaDevice::find_extremes(CellType type, Cells<const void> values,
                                                  Holes holes) {
  const jobs::Ends it =
      find_ends(queue_, "find_extremes", type, {values_of(values, holes), 0, 0, nullptr});
  if (!it.found) return {};
  return Extremes{it.lowest, it.highest, it.smallest, it.bits};
}

Interior CudaDevice::find_interior(CellType type, Cells<const void> values, Holes holes,
                                   uint64_t lowest, uint64_t highest) {
  const jobs::Ends it = find_ends(queue_, "find_interior", type,
                                  {values_of(values, holes), lowest, highest, nullptr});
  Interior interior{{}, it.below, it.above};
  if (it.found) interior.ends = {{it.lowest, it.highest}};
  return interior;
}

int64_t CudaDevice::mark(int size, jobs::Mark job) {
  const auto lock = queue_.enter();
  const int64_t groups = groups_for(job.values.count);
  job.counts = queue_.stage<jobs::Word>(size_t(groups));
  queue_.launch("scans", "mark", {'u', size}, groups, job);
  queue_.wait();
  return std::accumulate(job.counts, job.counts + groups, int64_t(0));
}

int64_t CudaDevice::count_pattern(int size, Cells<const void> values, Holes skipped,
                                  uint64_t pattern, uint64_t relevant) {
  return mark(size,
              {values_of(values, skipped), pattern, relevant, false, false, nullptr, 0, nullptr});
}

int64_t CudaDevice::mark_pattern(int size, Cells<const void> values, uint64_t pattern,
                                 Cells<uint8_t> classes, uint8_t number) {
  return mark(size, {values_of(values, classes), pattern, UINT64_MAX, false, false, classes.data,
                     number, nullptr});
}

int64_t CudaDevice::overwrite_classes(Holes chosen, Cells<uint8_t> classes, uint8_t number) {
  return mark(
      1, {values_of(chosen, classes), 0, UINT64_MAX, true, true, classes.data, number, nullptr});
}

int64_t CudaDevice::mark_uncounted(CellType type, Cells<const void> values, Holes classes,
                                   Cells<uint8_t> marks) {
  zero(marks.data, marks.size());
  const int64_t special = overwrite_classes(classes, marks, 1);
  const uint64_t exponent = type.infinity();
  return special + mark(type.size, {values_of(values, marks), exponent, exponent, false, false,
                                    marks.data, 1, nullptr});
}

std::vector<Index> CudaDevice::list_cells(CellType type, Cells<const void> values, Holes skipped,
                                          const CellTest& test, const Tiling& pieces,
                                          const Numbers& most) {
  const auto lock = queue_.enter();
  const auto places =
      empty_on<jobs::Word>(this, {1, 1, 1, std::accumulate(most.begin(), most.end(), int64_t(0))});
  const auto counts = zeros_on<jobs::Word>(this, {1, 1, 1, 1 + pieces.size()});
  queue_.launch(
      "scans", "list_cells", type, groups_for(values.size()),
      jobs::ListCells{values_of(values, skipped), test.low, test.high, test.jump.value_or(0),
                      bool(test.jump), shape_of(values.shape), shape_of(pieces.tile), kScannedRun,
                      counts.data, places.data, jobs::Word(places.size())});
  const auto counted = moved_to(nullptr, counts);
  if (!std::equal(most.begin(), most.end(), counted.data + 1, std::greater_equal<>())) return {};
  const int64_t count = counted.data[0];
  const auto listed = moved_to(nullptr, places.window(whole({1, 1, 1, count})));
  const Tiling cells(values.shape, {1, 1, 1, 1});
  std::vector<Index> found;
  for (int64_t number = 0; number < count; ++number)
    found.push_back(cells.origin(listed.data[number]));
  return found;
}

Pairs CudaDevice::draw_pairs(int size, Cells<const void> values, Holes holes, int64_t count) {
  const auto lock = queue_.enter();
  count = std::min(count, values.size());
  const jobs::DrawPairs job{values_of(values, holes), jobs::Word(values.shape[kX]),
                            jobs::Word(count), queue_.stage<jobs::Pair>(size_t(count)),
                            queue_.stage<jobs::Byte>(size_t(count))};
  queue_.launch("scans", "draw_pairs", {'u', size}, ceil_div(count, jobs::kThreads), job);
  queue_.wait();
  Pairs pairs;
  pairs.cells.reserve(size_t(count)), pairs.neighbours.reserve(size_t(count));
  for (int64_t number = 0; number < count; ++number)
    if (!job.are_holes[number])
      pairs.cells.push_back(job.pairs[number].cell),
          pairs.neighbours.push_back(job.pairs[number].neighbour);
  return pairs;
}

}  // namespace bpk::gpu
