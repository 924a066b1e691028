#include "encode/part_statistics.hpp"

#include <numeric>

#include "encode/arithmetic.hpp"
#include "encode/cell_scans.hpp"

namespace bpk {
namespace {

constexpr int64_t kSampleCells = 2048, kSeveral = 4;
constexpr int kMaxNonFinite = 16;  // kinds; any further NaN payloads become patches

template <class Count>
int64_t sum_over(const std::vector<Box>& pieces, Workers& workers, Count count) {
  const std::vector<int64_t> counts = workers.map(pieces, count);
  return std::accumulate(counts.begin(), counts.end(), int64_t(0));
}

void set_cells(Cells<uint8_t> cells, const Numbers& places, uint8_t value) {
  if (cells.device) return cells.device->set_cells(cells, places, value);
  for (const int64_t place : places) cells.data[place] = value;
}

// Rises with the value, and has minus zero below plus zero. NaN lies beyond the infinities.
uint64_t total_order(uint64_t pattern, CellType type) {
  return type.order(pattern) - (type.is_float() && pattern & type.sign_bit());
}

}  // namespace

std::vector<uint64_t> kept_patterns(const std::vector<Number>& keep, CellType type) {
  std::vector<uint64_t> found;
  const auto add = [&](uint64_t pattern) {
    if (std::find(found.begin(), found.end(), pattern) == found.end()) found.push_back(pattern);
  };
  for (const Number value : keep) {
    if (!type.is_float()) {
      if (lowest_of(type) <= value && value <= highest_of(type) && rounded_to(value, type) == value)
        add(to_pattern(value, type));
    } else if (const uint64_t pattern = to_pattern(value, type); !(pattern & ~type.sign_bit())) {
      add(0), add(type.sign_bit());
    } else if (type.is_finite(pattern)) {
      add(pattern);
    }
  }
  return found;
}

PartStatistics::PartStatistics(CellType type, Cells<const void> values, Holes mask,
                               std::optional<uint64_t> fill, std::vector<uint64_t> kept,
                               Workers& workers, Holes foreign,
                               const std::vector<Number>& thresholds)
    : type(type),
      values(values),
      kept(std::move(kept)),
      workers_(workers),
      pieces_(pieces_on(values.device, values.shape, workers)),
      thresholds_(thresholds),
      counted_(values.size()) {
  if (mask) mark_masked(mask, fill.value());
  if (foreign) mark_foreign(foreign);
  for (const uint64_t pattern : this->kept) counted_ -= mark(pattern);
  measure();
  mark_non_finite();
}

std::vector<uint64_t> PartStatistics::thresholds() const {
  const auto is_whole = [](Number it) { return it.to_double() == std::floor(it.to_double()); };
  std::vector<uint64_t> patterns;
  for (const Number it : thresholds_)
    if (!empty() && lowest_ <= it && it < highest_)
      patterns.push_back(
          plain_pattern(is_whole(it) || type.is_float() ? it : std::floor(it.to_double()), type));
  return patterns;
}

bool PartStatistics::may_have_zeros() const {
  return !empty() && !extremes_.smallest && lowest_ <= 0 && 0 <= highest_;
}

bool PartStatistics::keeps(uint64_t pattern) const {
  return std::find(kept.begin(), kept.end(), pattern) != kept.end();
}

const Pairs& PartStatistics::pairs() const {
  if (!pairs_) pairs_ = draw_pairs(kSampleCells);
  return *pairs_;
}

Pairs PartStatistics::draw_pairs(int64_t count) const {
  return bpk::draw_pairs(type.size, values, skipped(), count);
}

const std::vector<Number>& PartStatistics::sample() const {
  if (!sample_.empty()) return sample_;
  std::vector<uint64_t> keys = pairs().cells;
  if (keys.empty()) keys.push_back(extremes_.lowest);
  for (uint64_t& key : keys) key = type.order(key);
  radix_sort(keys);
  sample_.reserve(keys.size());
  for (const uint64_t key : keys) sample_.push_back(from_pattern(type.at_order(key), type));
  return sample_;
}

// Only the pieces that reach a limit need another look.
PartStatistics::Between PartStatistics::between(Number low, Number high) const {
  // Both zeros are one value.
  const uint64_t bottom = plain_pattern(low, type), top = to_pattern(high == 0 ? -0.0 : high, type);
  const auto scan = [&](const Scanned& it) -> Interior {
    const auto [lowest, highest, smallest, bits] = it.extremes;
    if (low < from_pattern(lowest, type) && from_pattern(highest, type) < high)
      return {{{lowest, highest}}, 0, 0};
    return find_interior(type, values.window(it.piece, type.size), skipped().window(it.piece),
                         bottom, top);
  };
  Between inner{high, low, 0, 0};
  for (const Interior& found : workers_.map(scanned_, scan)) {
    inner.below += found.below, inner.above += found.above;
    if (!found.ends) continue;
    inner.lowest = std::min(inner.lowest, from_pattern((*found.ends)[0], type));
    inner.highest = std::max(inner.highest, from_pattern((*found.ends)[1], type));
  }
  return inner;
}

const PartStatistics::Between& PartStatistics::next_to_ends() const {
  if (!next_to_ends_) next_to_ends_ = between(lowest_, highest_);
  return *next_to_ends_;
}

bool PartStatistics::has_three_values() const {
  return (lowest_ < median() && median() < highest_) || next_to_ends().lowest < highest_;
}

Number PartStatistics::nearest_other(Number end) const {
  return end == lowest_ ? next_to_ends().lowest : next_to_ends().highest;
}

int64_t PartStatistics::count(Number value) const {
  // For the estimate, unsigned integers below 2^63 need only be the same as doubles.
  const bool roughly = type.kind == 'u' && value < 0x1p63;
  const auto [first, stop] = std::equal_range(
      sample().begin(), sample().end(), value,
      [=](Number a, Number b) { return roughly ? a.to_double() < b.to_double() : a < b; });
  if (stop - first >= kSeveral) return (stop - first) * ordinary() / int64_t(sample().size());
  if (value == lowest_) return next_to_ends().below;
  return value == highest_ ? next_to_ends().above : zeros();
}

int64_t PartStatistics::zeros() const {
  if (zeros_) return *zeros_;
  std::vector<Box> pieces;
  for (const Scanned& it : scanned_)
    if (!it.extremes.smallest) pieces.push_back(it.piece);
  return zeros_.emplace(sum_over(pieces, workers_, [&](const Box& piece) {
    return count_pattern(type.size, values.window(piece, type.size), skipped().window(piece), 0,
                         type.is_float() ? ~type.sign_bit() : UINT64_MAX);
  }));
}

void PartStatistics::mark_fill(Number value) {
  for (const uint64_t pattern : kept_patterns({value}, type)) fill_cells_ += mark(pattern);
  measure();
}

void PartStatistics::mark_zeros() {
  if (!may_have_zeros()) return;
  int64_t marked = 0;
  for (const uint64_t zero : kept_patterns({0}, type)) marked += mark(zero);
  if (marked) measure();
}

uint8_t PartStatistics::new_class(uint64_t pattern) {
  if (!classes_) classes_ = zeros_on<uint8_t>(values.device, values.shape);
  palette_.push_back(pattern);
  return uint8_t(palette_.size());
}

void PartStatistics::mark_spikes(const std::vector<Index>& cells) {
  if (!spike_class_) spike_class_ = new_class(plain_pattern(median(), type));
  Numbers places;
  for (const auto [b, z, y, x] : cells) places.push_back(classes_.row(b, z, y) + x - classes_.data);
  set_cells(classes_, places, uint8_t(spike_class_));
  if (uncounted_) set_cells(uncounted_, places, 1);
  spikes_.insert(spikes_.end(), cells.begin(), cells.end());
  fill_cells_ += int64_t(cells.size());
  measure();
}

void PartStatistics::mark_as(Number value, const uint8_t* chosen) {
  const uint8_t number = new_class(plain_pattern(value, type));
  const Array<const uint8_t> flags =
      moved_to(values.device, Array<const uint8_t>{{chosen, values.shape, classes_.stride}, {}});
  overwrite_classes(flags, classes_, number);
  if (uncounted_) overwrite_classes(flags, uncounted_, 1);
  measure();
}

void PartStatistics::mark_foreign(Holes foreign) {
  const uint8_t number = new_class(0);
  foreign_class_ = number;
  counted_ -= sum_over(pieces_, workers_, [&](const Box& piece) {
    return overwrite_classes(foreign.window(piece), classes_.window(piece), number);
  });
}

void PartStatistics::mark_masked(Holes mask, uint64_t fill) {
  const auto classes = zeros_on<uint8_t>(values.device, values.shape);
  const int64_t masked = sum_over(pieces_, workers_, [&](const Box& piece) {
    return overwrite_classes(mask.window(piece), classes.window(piece), 1);
  });
  if (masked) first_is_mask_ = true, palette_ = {fill}, classes_ = classes, counted_ -= masked;
}

// Makes a class of the ordinary cells with this pattern; returns how many there are.
int64_t PartStatistics::mark(uint64_t pattern) {
  if (std::find(marked_.begin(), marked_.end(), pattern) != marked_.end()) return 0;
  // Most parts lack a kept value, and then need no classes. Looking is quicker than marking.
  const std::vector<int64_t> found = workers_.map(pieces_, [&](const Box& piece) {
    const Cells<const void> cells = values.window(piece, type.size);
    return classes_ ? cells.size() : count_pattern(type.size, cells, {}, pattern);
  });
  std::vector<Box> pieces;
  for (size_t n = 0; n < found.size(); ++n)
    if (found[n]) pieces.push_back(pieces_[n]);
  if (pieces.empty()) return 0;
  if (!classes_) classes_ = zeros_on<uint8_t>(values.device, values.shape);
  const int64_t marked = sum_over(pieces, workers_, [&](const Box& piece) {
    const Cells<const void> cells = values.window(piece, type.size);
    if (uncounted_) mark_pattern(type.size, cells, pattern, uncounted_.window(piece), 1);
    return mark_pattern(type.size, cells, pattern, classes_.window(piece),
                        uint8_t(palette_.size() + 1));
  });
  if (marked) palette_.push_back(pattern), marked_.push_back(pattern);
  return marked;
}

void PartStatistics::mark_non_finite() {
  for (int round = 0; round < kMaxNonFinite; ++round) {
    if (empty() || (type.is_finite(extremes_.lowest) && type.is_finite(extremes_.highest))) return;
    for (const uint64_t end : {extremes_.lowest, extremes_.highest})
      if (!type.is_finite(end)) counted_ -= mark(end);
    measure();
  }
  uncounted_ = empty_on<uint8_t>(values.device, values.shape);
  counted_ = values.size() - sum_over(pieces_, workers_, [&](const Box& piece) {
               return mark_uncounted(type, values.window(piece, type.size), classes_.window(piece),
                                     uncounted_.window(piece));
             });
  measure();
}

void PartStatistics::measure() {
  const auto found = workers_.map(pieces_, [&](const Box& piece) {
    return find_extremes(type, values.window(piece, type.size), skipped().window(piece));
  });
  scanned_.clear();
  for (size_t n = 0; n < found.size(); ++n)
    if (found[n]) scanned_.push_back({pieces_[n], *found[n]});
  extremes_ = empty() ? Extremes{} : scanned_[0].extremes;
  const auto before = [&](uint64_t a, uint64_t b) {
    return total_order(a, type) < total_order(b, type);
  };
  for (const auto& [piece, its] : scanned_)
    extremes_ = {std::min(extremes_.lowest, its.lowest, before),
                 std::max(extremes_.highest, its.highest, before),
                 std::min(extremes_.smallest, its.smallest), extremes_.bits | its.bits};
  lowest_ = from_pattern(extremes_.lowest, type), highest_ = from_pattern(extremes_.highest, type);
  pairs_.reset(), sample_.clear(), next_to_ends_.reset(), zeros_.reset();
}

}  // namespace bpk
