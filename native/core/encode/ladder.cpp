#include "encode/ladder.hpp"

#include "encode/error_tally.hpp"

namespace bpk {
namespace {

// Of the bound. What a narrower rung leaves of it is room to move its value against bias.
constexpr double kRungShares[] = {1, 0.9, 0.75, 0.5, 0.25, 0.05};
constexpr double kSafe = 1 - 0x1p-44;
constexpr int kBucketBits = 14;

// The cells from `first` to `last` decode to `value`. All are orders: see CellType::order.
struct Rung {
  uint64_t first, last, value;
  bool fixed;
};

class Ladder {
 public:
  Ladder(const PartStatistics& statistics, const Goal& goal)
      : statistics_(statistics), type_(statistics.type), goal_(goal) {}

  const std::vector<Rung>& rungs() const { return rungs_; }
  double value_of(uint64_t order) const { return type_.to_double(type_.at_order(order)); }

  // False if it would take more than `most` rungs.
  bool build(const Pins& pins, double share, size_t most) {
    const Goal narrow = goal_.scaled(share);
    const uint64_t top = order_of(statistics_.highest());
    const std::vector<Rung> fixed = fixed_rungs(pins, narrow);
    std::vector<uint64_t> ends = cuts();
    for (const Rung& it : fixed) ends.push_back(it.first - 1);
    ends.push_back(top);
    std::sort(ends.begin(), ends.end());
    rungs_.clear();
    for (uint64_t first = order_of(statistics_.lowest());; first = rungs_.back().last + 1) {
      first = next_occurring(first);
      const auto given = std::find_if(fixed.begin(), fixed.end(), [&](const Rung& it) {
        return it.first <= first && first <= it.last;
      });
      const uint64_t end = *std::lower_bound(ends.begin(), ends.end(), first);
      const uint64_t value = furthest_for(narrow, first, end);
      rungs_.push_back(given != fixed.end()
                           ? *given
                           : Rung{first, furthest_from(narrow, value, end), value, false});
      if (rungs_.back().last >= top) return index(), true;
      if (rungs_.size() == most) return false;
    }
  }

  int32_t rung_of(uint64_t pattern) const {
    const uint64_t order = type_.order(pattern);
    const size_t bucket = size_t((order - rungs_[0].first) >> shift_);
    const auto found = std::partition_point(rungs_.begin() + buckets_[bucket],
                                            rungs_.begin() + buckets_[bucket + 1],
                                            [order](const Rung& it) { return it.last < order; });
    return int32_t(found - rungs_.begin());
  }

  // Moves every free rung's value the same share of the way to its limit, so that the errors of
  // cells in these numbers change by `change` in all.
  void lean(const Numbers& counts, double change) {
    std::vector<uint64_t> limits;
    double room = 0;
    for (size_t n = 0; n < rungs_.size(); ++n) {
      const Rung& it = rungs_[n];
      limits.push_back(it.fixed     ? it.value
                       : change > 0 ? furthest_for(goal_, it.first, it.last)
                                    : furthest_for(goal_, it.last, it.first));
      room += double(counts[n]) * (value_of(limits[n]) - value_of(it.value));
    }
    const double share = room ? std::clamp(change / room, 0.0, 1.0) : 0;
    for (size_t n = 0; n < rungs_.size(); ++n) {
      const double from = value_of(rungs_[n].value);
      const uint64_t moved =
          nearest(from + share * (value_of(limits[n]) - from), rungs_[n].value, limits[n]);
      rungs_[n].value = on_watermark(moved, rungs_[n].value, limits[n]);
    }
  }

  bool allows(const Goal& goal, double cell, double value) const {
    return std::abs(value - cell) <=
           goal.at(cell) * (type_.is_float() || goal.measure != BPK_ABS_ERROR ? kSafe : 1);
  }

 private:
  uint64_t order_of(Number value) const { return type_.order(plain_pattern(value, type_)); }

  // Between two orders, which may come in either turn.
  uint64_t nearest(double value, uint64_t one, uint64_t other) const {
    const auto [low, high] = std::minmax(one, other);
    value = std::clamp(value, value_of(low), value_of(high));
    return order_of(type_.is_float() ? value : std::rint(value));
  }

  // The nearest point of the watermark between two orders, if there is one.
  uint64_t on_watermark(uint64_t order, uint64_t one, uint64_t other) const {
    const double unit = statistics_.watermark;
    if (!unit) return order;
    const double low = std::ceil(value_of(std::min(one, other)) / unit),
                 high = std::floor(value_of(std::max(one, other)) / unit);
    if (low > high) return order;
    return nearest(std::clamp(std::rint(value_of(order) / unit), low, high) * unit, one, other);
  }

  // Steps back from a guess towards `from` until `holds`, as it does there.
  template <class Holds>
  uint64_t settled(double guess, uint64_t from, uint64_t limit, Holds holds) const {
    uint64_t order = nearest(guess, from, limit);
    for (uint64_t back = 1; order != from && !holds(value_of(order)); back *= 2)
      order = order > from ? order - std::min(back, order - from)
                           : order + std::min(back, from - order);
    return order;
  }

  // The value furthest towards `limit` that a cell may decode to.
  uint64_t furthest_for(const Goal& goal, uint64_t cell, uint64_t limit) const {
    const double value = value_of(cell), reach = goal.at(value) * kSafe;
    const uint64_t furthest = settled(value + (limit > cell ? reach : -reach), cell, limit,
                                      [&](double it) { return allows(goal, value, it); });
    return on_watermark(furthest, cell, furthest);
  }

  // The highest cell up to `limit` that may decode to a value.
  uint64_t furthest_from(const Goal& goal, uint64_t order, uint64_t limit) const {
    const double value = value_of(order), share = goal.bound * kSafe;
    double guess = value + goal.at(0) * kSafe;
    if (goal.measure == BPK_POINTWISE_ERROR)
      guess = std::max(guess, value / (value < 0 ? 1 + share : 1 - share));
    return settled(guess, order, limit, [&](double it) { return allows(goal, it, value); });
  }

  // A rung ends at each of these.
  std::vector<uint64_t> cuts() const {
    std::vector<uint64_t> found;
    for (const uint64_t pattern : statistics_.thresholds()) found.push_back(type_.order(pattern));
    for (const uint64_t pattern : statistics_.kept) found.push_back(type_.order(pattern) - 1);
    return found;
  }

  // Past kept values, and the floats around zero that the part lacks.
  uint64_t next_occurring(uint64_t order) const {
    if (type_.is_float()) {
      const uint64_t zero = type_.sign_bit(), smallest = statistics_.extremes().smallest;
      if (order > zero - smallest && order < zero + smallest) order = zero + smallest;
    }
    while (statistics_.keeps(type_.at_order(order))) ++order;
    return order;
  }

  std::vector<Rung> fixed_rungs(const Pins& pins, const Goal& goal) const {
    const std::vector<uint64_t> ends = cuts();
    std::vector<Rung> fixed;
    for (const ValuePin& pin : pins) {
      Rung it{order_of(pin.lowest), order_of(pin.highest), order_of(pin.value), true};
      if (!pin.lone) {  // it takes in the cells around it, up to any cut or lone end
        uint64_t low = order_of(statistics_.lowest()), high = order_of(statistics_.highest());
        for (const ValuePin& other : pins)
          if (other.lone) other.value < pin.value ? low += 1 : high -= 1;
        for (const uint64_t end : ends) {
          if (end < it.value) low = std::max(low, end + 2);
          if (end >= it.value) high = std::min(high, end);
        }
        const double value = value_of(it.value);
        const auto holds = [&](double cell) { return allows(goal, cell, value); };
        if (low < it.first)
          it.first = std::min(it.first, settled(value - goal.at(0), it.value, low, holds));
        if (high > it.last)
          it.last = std::max(it.last, settled(value + goal.at(0), it.value, high, holds));
      }
      fixed.push_back(it);
    }
    return fixed;
  }

  // Lists where to search for the rung of each stretch of orders.
  void index() {
    const uint64_t first = rungs_[0].first, span = rungs_.back().last - first;
    shift_ = std::max(bit_length(span) - kBucketBits, 0);
    buckets_.clear();
    int32_t rung = 0;
    for (uint64_t bucket = 0; bucket <= span >> shift_; ++bucket) {
      while (rungs_[size_t(rung)].last < first + (bucket << shift_)) ++rung;
      buckets_.push_back(rung);
    }
    buckets_.push_back(int32_t(rungs_.size()) - 1);
  }

  const PartStatistics& statistics_;
  const CellType type_;
  const Goal goal_;
  std::vector<Rung> rungs_;
  std::vector<int32_t> buckets_;
  int shift_ = 0;
};

}  // namespace

Attempt encode_on_ladder(const Assembler& assembler, const PartCells& cells, const Goal& goal) {
  const PartStatistics& statistics = assembler.statistics;
  const CellType type = statistics.type;
  const double magnitude = statistics.magnitude().to_double();
  // Cells that are not finite and have no class would need patches.
  if (magnitude >= (type.is_float() ? 0x1p960 : 0x1p52) ||
      statistics.skipped().data != cells.classes.data)
    return {};
  const size_t most = size_t(std::min(kMaxPointOffsets, 4 * statistics.values.size() + 16));
  const auto points = Array<int32_t>::zeros(statistics.values.shape);
  Ladder ladder(statistics, goal);
  for (const double share : kRungShares) {
    if (!ladder.build(cells.pins, share, most)) return {};
    Numbers counts(ladder.rungs().size());
    for (bool leaned : {false, true}) {
      std::vector<double> values;
      for (const Rung& it : ladder.rungs()) values.push_back(ladder.value_of(it.value));
      ErrorTally tally(goal, magnitude);
      const bool within = statistics.all_ordinary([&](int64_t place, uint64_t pattern) {
        int32_t& rung = points.data[place];
        if (!leaned) ++counts[size_t(rung = ladder.rung_of(pattern))];
        const double cell = from_pattern(pattern, type).to_double(), value = values[size_t(rung)];
        tally.add(cell, value - cell);
        return ladder.allows(goal, cell, value);
      });
      if (!within) return {};
      if (tally.holds()) {
        std::vector<uint64_t> table;
        for (const Rung& it : ladder.rungs()) table.push_back(type.at_order(it.value));
        return assembler.run_table(points, table, cells, tally.findings());
      }
      if (share == 1 || leaned) break;
      ladder.lean(counts, -tally.sum());
    }
    assembler.progress.standing().report(0);
  }
  return {};
}

}  // namespace bpk
