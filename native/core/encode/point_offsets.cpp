#include "encode/point_offsets.hpp"

#include "encode/arithmetic.hpp"
#include "format/part.hpp"

namespace bpk {
namespace {

constexpr int64_t kMaxDistinct = 1 << 16;
constexpr int64_t kSparse = 16;  // points of a lattice for each value that occurs

// Calls visit(place in C order, bit pattern, whether it is special) for a piece of the part, until
// that gives false. Returns whether it never did.
template <class Visit>
bool all_cells(const PartStatistics& part, const Box& piece, Visit visit) {
  const int size = part.type.size;
  const Cells<const void> values = part.values.window(piece, size);
  const Index strides = c_strides(part.values.shape);
  const uint8_t* classes = part.classes().data;
  bool going = true;
  const auto walk = [&](auto word) {
    each_row(values.shape, [&](int64_t b, int64_t z, int64_t y) {
      const auto* row = values.as<const decltype(word)>().row(b, z, y);
      const Index first{b, z, y, 0};
      int64_t place = 0;
      for (int axis = 0; axis < 4; ++axis)
        place += (piece.start[axis] + first[axis]) * strides[axis];
      for (int64_t x = 0, width = values.shape[kX]; going && x < width; ++x, ++place)
        going = visit(place, uint64_t(row[x]), classes && classes[place]);
    });
  };
  size == 1   ? walk(uint8_t())
  : size == 2 ? walk(uint16_t())
  : size == 4 ? walk(uint32_t())
              : walk(uint64_t());
  return going;
}

// Numbers bit patterns from 1, in the order in which they are added.
class PatternNumbers {
 public:
  explicit PatternNumbers(int64_t most)
      : bits_(bit_length(most + most / 2 + 1)), slots_(size_t(1) << bits_) {}

  const std::vector<uint64_t>& patterns() const { return patterns_; }
  // 0 if it was never added.
  int32_t find(uint64_t pattern) const { return slots_[slot_of(pattern)]; }
  void add(uint64_t pattern) {
    if (int32_t& slot = slots_[slot_of(pattern)]; !slot)
      patterns_.push_back(pattern), slot = int32_t(patterns_.size());
  }

 private:
  size_t slot_of(uint64_t pattern) const {
    // Mixed twice, or the patterns of some even steps would all fall together.
    uint64_t hash = pattern * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
    size_t slot = size_t(hash >> (64 - bits_));
    while (slots_[slot] && patterns_[slots_[slot] - 1] != pattern)
      slot = (slot + 1) & (slots_.size() - 1);
    return slot;
  }

  int bits_;
  std::vector<int32_t> slots_;
  std::vector<uint64_t> patterns_;
};

// In any order. None if there are more than `most`.
std::optional<std::vector<uint64_t>> list_patterns(const PartStatistics& part, int64_t most) {
  if (Device* const device = part.values.device)
    return device->list_patterns(part.type.size, part.values, part.classes(), most);
  PatternNumbers known(most + 1);
  const auto gather = [&](int64_t, uint64_t pattern, bool special) {
    if (!special) known.add(pattern);
    return int64_t(known.patterns().size()) <= most;
  };
  if (!all_cells(part, whole(part.values.shape), gather)) return {};
  return known.patterns();
}

// NaN comes last, and ties go by the patterns.
void sort_by_value(std::vector<uint64_t>& patterns, CellType type) {
  const auto key = [type](uint64_t pattern) {
    const bool nan = type.is_float() && (pattern & ~type.sign_bit()) > type.infinity();
    return nan ? UINT64_MAX : type.order(pattern);
  };
  // Most have a key of their own, which is quicker to sort than the pair.
  const auto is_tied = [&](uint64_t it) {
    return type.is_float() && (key(it) == UINT64_MAX || !(it & ~type.sign_bit()));
  };
  const auto first_tied = std::partition(patterns.begin(), patterns.end(), std::not_fn(is_tied));
  std::vector<uint64_t> tied(first_tied, patterns.end());
  patterns.erase(first_tied, patterns.end());
  for (uint64_t& it : patterns) it = key(it);
  radix_sort(patterns);
  for (uint64_t& it : patterns) it = type.at_order(it);
  const auto before = [&](uint64_t a, uint64_t b) {
    return std::pair(key(a), a) < std::pair(key(b), b);
  };
  std::sort(tied.begin(), tied.end(), before);
  const auto middle = patterns.insert(patterns.end(), tied.begin(), tied.end());
  std::inplace_merge(patterns.begin(), middle, patterns.end(), before);
}

Array<int32_t> look_up(const PartStatistics& part, const std::vector<uint64_t>& table,
                       Workers& workers) {
  Device* const device = part.values.device;
  const auto points = empty_on<int32_t>(device, part.values.shape);
  if (device)
    return device->look_up(part.type.size, part.values, part.classes(), table, points), points;
  PatternNumbers known(int64_t(table.size()));
  for (const uint64_t pattern : table) known.add(pattern);
  workers.each(workers.pieces(whole(points.shape)), [&](const Box& piece) {
    all_cells(part, piece, [&](int64_t place, uint64_t pattern, bool special) {
      points.data[place] = special ? 0 : known.find(pattern) - 1;
      return true;
    });
  });
  return points;
}

bool tabulate(const PartStatistics& part, Cells<const int32_t> points, std::vector<uint64_t>& exact,
              Bytes& used) {
  if (Device* const device = points.device)
    return device->tabulate(part.type.size, part.values, part.classes(), points, exact, used);
  return all_cells(part, whole(points.shape), [&](int64_t place, uint64_t pattern, bool special) {
    if (special) return true;
    const uint32_t point = uint32_t(points.data[place]);
    if (point >= exact.size()) return false;
    if (!used[point]) used[point] = true, exact[point] = pattern;
    return exact[point] == pattern;
  });
}

// What each point lacks of its exact pattern. Those of unused points mean nothing.
Numbers offsets_of(const Grid& grid, const std::vector<uint64_t>& exact) {
  const Index shape{1, 1, 1, int64_t(exact.size())};
  const auto points = Array<int32_t>::empty(shape);
  for (int32_t point = 0; point < shape[kX]; ++point) points.data[point] = point;
  // Each cell goes to the low end of a word of 64 bits.
  Numbers offsets(exact.size());
  const Cells<void> decoded{offsets.data(), shape, {0, 0, 0, 8 / grid.size}};
  kernels().reconstruct(grid, {points, {}, {}}, {}, {}, {}, decoded);
  for (size_t point = 0; point < exact.size(); ++point)
    offsets[point] = grid.sign_extended((exact[point] - offsets[point]) & grid.all_bits());
  return offsets;
}

// Offsets drift slowly, so unused points cost least on a line between their neighbours.
void fill_unused(Numbers& offsets, const Bytes& used) {
  int64_t before = -1;
  for (int64_t after = 0; after < int64_t(offsets.size()); ++after) {
    if (!used[after]) continue;
    for (int64_t point = before + 1; point < after; ++point) {
      if (before < 0) {
        offsets[point] = offsets[after];
        continue;
      }
      const int64_t rise = (offsets[after] - offsets[before]) * (point - before),
                    run = after - before;
      offsets[point] = offsets[before] + rise / run - (rise % run < 0);
    }
    before = after;
  }
  before = std::max<int64_t>(before, 0);
  std::fill(offsets.begin() + before + 1, offsets.end(), offsets[before]);
}

}  // namespace

bool dictionary_may_pay(const PartStatistics& statistics, double step) {
  const std::vector<Number>& sample = statistics.sample();
  int64_t distinct = 1;
  bool merges = false;
  for (size_t at = 1; at < sample.size(); ++at)
    if (sample[at] != sample[at - 1]) ++distinct, merges |= sample[at] - sample[at - 1] <= step;
  const auto size = int64_t(sample.size());
  if (5 * distinct > 3 * size) {
    // Most values were not drawn. How many there are shows in how often two draws meet.
    distinct = size * size / std::max<int64_t>(2 * (size - distinct), 1);
    if (distinct > std::min(kMaxDistinct / 2, statistics.values.size() / 8)) return false;
  }
  // Even a full lattice gains nothing if it merges no two values.
  const bool full = statistics.highest() - statistics.lowest() < double(kSparse * distinct) * step;
  return !full || (distinct > 1 && !merges);
}

std::optional<Dictionary> find_dictionary(const PartStatistics& statistics, double bound,
                                          const MaybeSource& source, Workers& workers) {
  if (!dictionary_may_pay(statistics, std::max(2 * bound, source ? source->step.to_double() : 0)))
    return {};
  std::optional<std::vector<uint64_t>> table =
      list_patterns(statistics, std::min(kMaxDistinct, statistics.values.size() / 4));
  if (!table) return {};
  sort_by_value(*table, statistics.type);
  return Dictionary{look_up(statistics, *table, workers), std::move(*table)};
}

std::optional<CodedLayer> code_point_offsets(const Grid& grid, Cells<const int32_t> points,
                                             const PartStatistics& statistics, const Effort& effort,
                                             Workers& workers) {
  if (grid.words() > 1 || grid.last >= kMaxPointOffsets) return {};
  std::vector<uint64_t> exact(size_t(grid.last) + 1);
  Bytes used(exact.size());
  if (!tabulate(statistics, points, exact, used)) return {};
  return code_point_table(grid, exact, used, effort, workers);
}

CodedLayer code_point_table(const Grid& grid, const std::vector<uint64_t>& exact, const Bytes& used,
                            const Effort& effort, Workers& workers) {
  Numbers offsets = offsets_of(grid, exact);
  fill_unused(offsets, used);
  const std::vector<Geometry> geometries = point_offset_geometries(grid);
  const auto words = empty_bands({geometries[0].shape, geometries[1].shape});
  for (size_t point = 0; point < offsets.size(); ++point) {
    words[0].data[point] = int32_t(offsets[point]);
    words[1].data[point] = int32_t((uint64_t(offsets[point]) + 0x80000000) >> 32);
  }
  return code_layer(
      {BandInput::of(geometries[0], words[0]), BandInput::of(geometries[1], words[1])}, effort,
      workers);
}

}  // namespace bpk
