#include "encode/repetition.hpp"

#include <atomic>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "encode/arithmetic.hpp"
#include "encode/device.hpp"

namespace bpk {
namespace {

constexpr int64_t kFewestRepeated = 1024;   // cells of a part
constexpr int64_t kMostMirrored = 1 << 23;  // likewise
constexpr int64_t kSliceProbes = 12;
// Cells of a slice that is worth an entry in a table: always, and if few slices are distinct.
constexpr int64_t kWellTabled = 32, kFewestTabled = 8;
constexpr int kMostLookAlikes = 4;     // that a slice or a period is compared with in vain
constexpr int64_t kRunLook = 1 << 14;  // slices in which runs must show

// The slices along one axis. A few of each one's cells tell most apart without a look at the rest.
class Slices {
 public:
  Slices(const Input& part, size_t axis, Workers& workers)
      : part_(part),
        workers_(workers),
        axis_(axis),
        word_{'u', part.values.cell_bytes},
        stride_(part.values.strides[axis]) {
    Shape slice = part.values.shape;
    length = std::exchange(slice[axis], 1), cells = cell_count(slice);
    for (const int64_t place : spread_places(kSliceProbes, cells))
      probes_.push_back(cell_at(part.values, unravel(place, slice)));
    if (part.values.device) fetch_probes();
  }

  uint64_t probe(size_t number, int64_t index) const {
    return word_.load(probes_[number] + index * stride_);
  }
  uint64_t print(int64_t index) const {
    uint64_t hash = 0;
    for (size_t number = 0; number < probes_.size(); ++number)
      hash = (hash ^ hash >> 29 ^ probe(number, index)) * 0x9E3779B97F4A7C15;
    return hash;
  }
  bool looks_constant(int64_t index) const {
    for (size_t number = 1; number < probes_.size(); ++number)
      if (probe(number, index) != probe(0, index)) return false;
    return true;
  }
  bool same(int64_t first, int64_t second, int64_t count = 1) const {
    // Only whole slices of the first axis are pieces in memory.
    const int64_t share = axis_ || part_.values.device
                              ? count + 1
                              : ceil_div(workers_.task_cells(count * cells), cells);
    std::atomic<bool> all{true};
    workers_.each(ceil_div(count, share), [&](int64_t task) {
      const int64_t at = task * share, some = std::min(share, count - at);
      for (const Strided* it : {&part_.values, &part_.mask, &part_.foreign})
        if (all && !same_slices(*it, axis_, first + at, second + at, some)) all = false;
    });
    return all;
  }

  // The first slice that looks unlike the one before it; the length if there is none.
  int64_t next_change(int64_t from, int64_t stop) const {
    const uint64_t before = print(from);
    while (++from < stop && print(from) == before) {
    }
    return from;
  }

  // Whether all runs of this length, less `phase` in the first, are of equal slices.
  bool has_runs(int64_t run, int64_t phase) const {
    if (run > length / run) {
      for (int64_t start = -phase; start < length; start += run)
        if (const int64_t first = std::max<int64_t>(start, 0);
            !same(first, first + 1, std::min(start + run, length) - first - 1))
          return false;
      return true;
    }
    // Each place within a run is compared with the next, in all runs at once.
    for (int64_t place = 0; place + 1 < run; ++place) {
      const int64_t first = (place - phase + run) % run, count = ceil_div(length - 1 - first, run);
      for (const Strided* cells : {&part_.values, &part_.mask, &part_.foreign}) {
        if (!cells->data || !count) continue;
        Strided pairs = *cells;
        pairs.data += first * cells->strides[axis_];
        pairs.shape[axis_] = count, pairs.strides[axis_] *= run;
        pairs.shape.push_back(2), pairs.strides.push_back(cells->strides[axis_]);
        if (!same_slices(pairs, pairs.shape.size() - 1, 0, 1)) return false;
      }
    }
    return true;
  }

  int64_t length, cells;

 private:
  void fetch_probes() {
    Numbers shifts;
    for (const uint8_t* it : probes_) shifts.push_back(it - probes_[0]);
    const Strided line{probes_[0], {length}, {stride_}, word_.size, part_.values.device};
    lines_ = Array<uint8_t>::empty({1, 1, int64_t(shifts.size()), length * word_.size});
    line.device->copy(line, lines_.data, false, shifts);
    for (size_t n = 0; n < probes_.size(); ++n) probes_[n] = lines_.row(0, 0, int64_t(n));
    stride_ = word_.size;
  }

  const Input& part_;
  Workers& workers_;
  const size_t axis_;
  const CellType word_;
  int64_t stride_;
  std::vector<const uint8_t*> probes_;
  Array<uint8_t> lines_;  // a device's probes
};

void find_runs(const Slices& slices, int64_t change, Repeat& repeat) {
  int64_t run = 0;
  const int64_t stop = std::min(slices.length, std::max(change + kRunLook, 16 * change));
  for (int64_t at = change; run != 1 && (at = slices.next_change(at, stop)) < stop;)
    run = std::gcd(run, at - change);
  if (!run) run = std::max(change, slices.length - change);
  const int64_t phase = (run - change % run) % run;
  if (run > 1 && slices.has_runs(run, phase))
    repeat = {run, phase, ceil_div(slices.length + phase, run)};
  repeat.distinct = repeat.period;
}

void find_period(const Slices& slices, int64_t change, Repeat& repeat) {
  const uint64_t cell = slices.probe(0, change), before = slices.print(change - 1),
                 after = slices.print(change);
  const int64_t last = std::min(slices.length * 3 / 4, slices.length - change - 1);
  // A comparison that fails mostly does so at once, so the later ones must agree further on too.
  for (int64_t shift = repeat.run, tried = 0; shift <= last && tried < kMostLookAlikes;
       shift += repeat.run) {
    if (slices.probe(0, change + shift) != cell || slices.print(change + shift) != after ||
        slices.print(change + shift - 1) != before)
      continue;
    const int64_t overlap = slices.length - shift;
    int probes = 0;
    for (int64_t at = 0; probes < 32 && slices.print(at) == slices.print(at + shift); ++probes)
      at = (at + 2654435761) % overlap;
    if (probes < 32) continue;
    if (slices.same(0, shift, overlap))
      return void(repeat.distinct = repeat.period = shift / repeat.run);
    ++tried;
  }
}

// Unless it `verifies`, slices that look alike pass for equal.
void find_table(const Slices& slices, bool verifies, Repeat& repeat) {
  if (slices.cells < kFewestTabled || repeat.period > kMaxRepeatTable || repeat.period < 4) return;
  const auto index_of = [&](int64_t place) {
    return std::max<int64_t>(place * repeat.run - repeat.phase, 0);
  };
  // Constant slices cost little as they are.
  std::vector<uint64_t> prints;
  for (int64_t place = 0; place < repeat.period; ++place)
    if (!slices.looks_constant(index_of(place))) prints.push_back(slices.print(index_of(place)));
  radix_sort(prints);
  if (4 * (prints.end() - std::unique(prints.begin(), prints.end())) < repeat.period) return;

  std::unordered_map<uint64_t, Numbers> alike;  // the first place of each distinct slice
  Numbers table;
  int64_t distinct = 0;
  for (int64_t place = 0; place < repeat.period; ++place) {
    Numbers& others = alike[slices.print(index_of(place))];
    const auto twin = std::find_if(others.begin(), others.end(), [&](int64_t other) {
      return !verifies || slices.same(index_of(other), index_of(place));
    });
    table.push_back(twin == others.end() ? distinct++ : table[size_t(*twin)]);
    if (twin != others.end()) continue;
    if (others.size() == kMostLookAlikes) others.erase(others.begin());
    others.push_back(place);
  }
  if ((slices.cells < kWellTabled ? 48 : 4) * distinct <= 3 * repeat.period)
    repeat.distinct = distinct, repeat.table = std::move(table);
}

bool is_mirrored(const Repeat& repeat) {
  size_t falling = 0;
  for (size_t n = 1; n < repeat.table.size(); ++n)
    falling += repeat.table[n] == repeat.table[n - 1] - 1;
  return 5 * falling > repeat.table.size();
}

Repeat find_repeat(const Input& part, size_t axis, Workers& workers) {
  const Slices slices(part, axis, workers);
  Repeat repeat = Repeat::none(slices.length);
  const int64_t change = slices.next_change(0, slices.length);
  if (change == slices.length) return slices.same(0, 1, slices.length - 1) ? Repeat() : repeat;
  find_runs(slices, change, repeat);
  find_period(slices, change, repeat);
  // Few cells of a large mirrored part would be distinct, and any region would read most of them.
  if (Repeat likely = repeat; slices.length * slices.cells > kMostMirrored)
    if (find_table(slices, false, likely); is_mirrored(likely)) return Repeat::none(slices.length);
  return find_table(slices, true, repeat), repeat;
}

}  // namespace

std::optional<Repetition> Repetition::find(const Input& part, Workers& workers) {
  const Shape& shape = part.values.shape;
  if (cell_count(shape) < kFewestRepeated) return {};
  Repetition it;
  it.shape_ = shape, it.distinct_ = part;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    it.repeats_.push_back(shape[axis] > 1 ? find_repeat(it.distinct_, axis, workers) : Repeat());
    if (!it.repeats_[axis].is_none(shape[axis])) it.take_distinct(axis, workers);
  }
  // A constant needs no repeats.
  const int64_t left = cell_count(it.distinct_.values.shape);
  if (left == 1 || 4 * left > 3 * cell_count(shape)) return {};
  return it;
}

void Repetition::take_distinct(size_t axis, Workers& workers) {
  const Repeat& repeat = repeats_[axis];
  distinct_ = distinct_.moved_to(nullptr);
  for (Strided* const plane : {&distinct_.values, &distinct_.mask, &distinct_.foreign}) {
    Strided& cells = *plane;
    if (!cells.data) continue;
    if (repeat.table.empty() && !repeat.phase) {
      cells.shape[axis] = repeat.distinct, cells.strides[axis] *= repeat.run;
      continue;
    }
    // With this axis first, so that each slice is copied in one piece.
    Strided from = cells;
    std::swap(from.shape[0], from.shape[axis]), std::swap(from.strides[0], from.strides[axis]);
    Shape shape = from.shape;
    shape[0] = repeat.distinct;
    const std::shared_ptr<void> owner = allocate(cell_count(shape) * cells.cell_bytes);
    Strided to = Strided::dense(owner.get(), shape, cells.cell_bytes);
    const auto copy = [&](int64_t place, int64_t count, int64_t target) {
      Strided some = from;
      some.data += std::max<int64_t>(place * repeat.run - repeat.phase, 0) * from.strides[0];
      some.shape[0] = count, some.strides[0] *= repeat.run;
      some.copy_to(const_cast<uint8_t*>(to.data) + target * to.strides[0], cells.cell_bytes,
                   workers);
    };
    copy(0, 1, 0);
    if (repeat.table.empty() && repeat.distinct > 1) copy(1, repeat.distinct - 1, 1);
    for (int64_t place = 1, next = 1; place < int64_t(repeat.table.size()); ++place)
      if (repeat.table[size_t(place)] == next) copy(place, 1, next++);
    std::swap(to.shape[0], to.shape[axis]), std::swap(to.strides[0], to.strides[axis]);
    to.owner = owner, cells = std::move(to);
  }
}

std::array<std::vector<int32_t>, 4> Repetition::multiplicities(const AxisMap& axes) const {
  std::array<std::vector<int32_t>, 4> all;
  all.fill({1});
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    std::vector<int32_t>& products = all[size_t(axes.roles[axis])];
    std::vector<int32_t> counts(size_t(repeats_[axis].distinct)), outer = std::move(products);
    for (int64_t index = 0; index < shape_[axis]; ++index)
      ++counts[size_t(repeats_[axis].source_of(index))];
    products.clear(), products.reserve(outer.size() * counts.size());
    for (const int32_t before : outer)
      for (const int32_t count : counts) products.push_back(before * count);
  }
  return all;
}

}  // namespace bpk
