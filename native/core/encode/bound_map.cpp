#include "encode/bound_map.hpp"

#include <cmath>
#include <utility>

#include "encode/arithmetic.hpp"

namespace bpk {
namespace {

constexpr size_t kMaxBoundLevels = 8;  // each is decoded in turn
constexpr double kBitsPerOctave = 0.7;
// What a further level costs: for its descriptor, and for each pair of neighbours that it parts.
constexpr double kLevelBits = 3000, kBorderBits = 6;
constexpr int kBinShift = 50;  // leaves a double's exponent and two bits: quarters of an octave

// Calls visit(bound) in C order.
template <class Visit>
void each_bound(const Strided& bounds, Visit visit) {
  Shape rows = bounds.shape;
  size_t inner = rows.size();
  while (inner && rows[inner - 1] == 1) --inner;
  const int64_t width = inner ? std::exchange(rows[inner - 1], 1) : 1,
                stride = inner ? bounds.strides[inner - 1] : 0;
  all_indices(rows, [&](const Shape& index) {
    const uint8_t* cell = cell_at(bounds, index);
    for (int64_t x = 0; x < width; ++x, cell += stride) {
      double bound;
      std::memcpy(&bound, cell, sizeof bound);
      visit(bound);
    }
    return true;
  });
}

struct Bin {
  double least = HUGE_VAL, cells = 0;
  double borders = 0;  // pairs of neighbours with one cell in this bin or above, and one below
};

// Of the bounds above zero, rising.
std::vector<Bin> bins_of(const Strided& window, bool& has_zeros) {
  std::vector<uint16_t> keys;
  std::vector<Bin> all((1 << (63 - kBinShift)) + 1);
  each_bound(window, [&](double bound) {
    const auto key = uint16_t(bound ? std::max<uint64_t>(kDouble.load(&bound) >> kBinShift, 1) : 0);
    keys.push_back(key), ++all[key].cells, all[key].least = std::min(all[key].least, bound);
  });
  // Along the two fastest axes that vary.
  size_t stride = 1;
  for (size_t axis = window.shape.size(), axes = 0; axis-- && axes < 2;
       stride *= size_t(window.shape[axis])) {
    const size_t span = stride * size_t(window.shape[axis]);
    axes += span > stride;
    for (size_t start = 0; span > stride && start < keys.size(); start += span)
      for (size_t at = start + stride; at < start + span; ++at)
        if (const auto [low, high] = std::minmax(keys[at], keys[at - stride]); low && low < high)
          ++all[low + 1u].borders, all[high + 1u].borders -= 1;
  }
  has_zeros = all[0].cells;
  std::vector<Bin> bins;
  double borders = 0;
  for (size_t key = 1; key < all.size(); ++key)
    if (borders += all[key].borders; all[key].cells)
      bins.push_back({all[key].least, all[key].cells, borders});
  return bins;
}

}  // namespace

BoundMap::BoundMap(Strided bounds, std::shared_ptr<const void> owner, EqualSlices equal)
    : bounds_(std::move(bounds)), owner_(std::move(owner)) {
  for (size_t axis = 0; equal == EqualSlices::kMerged && axis < shape().size(); ++axis)
    if (same_slices(bounds_, axis, 0, 1, shape()[axis] - 1)) bounds_.shape[axis] = 1;
  double least = HUGE_VAL;
  int64_t exponents = 0, count = 0;
  each_bound(bounds_, [&](double bound) {
    require(std::isfinite(bound) && bound >= 0, "every abs_error must be finite and not negative");
    largest_ = std::max(largest_, bound);
    if (bound) least = std::min(least, bound), exponents += binary_exponent(bound), ++count;
  });
  if (count) spread_ = double(exponents) / double(count) - binary_exponent(least);
}

Strided BoundMap::window(const Region& region) const {
  Region own = region;
  for (size_t axis = 0; axis < own.shape.size(); ++axis)
    if (shape()[axis] == 1) own.start[axis] = 0, own.shape[axis] = 1;
  return bounds_.window(own);
}

// The levels that save most, by dynamic programming over the bins.
BoundLevels BoundLevels::of(const Strided& window, int64_t cells) {
  if (cell_count(window.shape) == 1) return {{kDouble.to_double(kDouble.load(window.data))}};
  bool has_zeros;
  const std::vector<Bin> bins = bins_of(window, has_zeros);
  const double repeats = double(cells) / double(cell_count(window.shape));
  std::vector<double> above(bins.size() + 1);  // cells, from each bin on
  for (size_t n = bins.size(); n--;) above[n] = above[n + 1] + bins[n].cells * repeats;

  // Of the best choice with so many levels, whose last starts at each bin.
  struct Choice {
    double saved = -HUGE_VAL;
    size_t before = 0;
  };
  std::vector<std::vector<Choice>> choices(kMaxBoundLevels, std::vector<Choice>(bins.size()));
  std::vector<double> octaves;
  for (const Bin& bin : bins) octaves.push_back(rough_log2(bin.least));
  size_t best_level = 0, best_bin = 0;
  if (!bins.empty()) choices[0][0].saved = 0;
  for (size_t level = 1; level < kMaxBoundLevels; ++level)
    for (size_t bin = level; bin < bins.size(); ++bin) {
      Choice& choice = choices[level][bin];
      for (size_t before = level - 1; before < bin; ++before) {
        const double saved = choices[level - 1][before].saved +
                             kBitsPerOctave * above[bin] * (octaves[bin] - octaves[before]) -
                             kLevelBits - kBorderBits * bins[bin].borders * repeats;
        if (saved > choice.saved) choice = {saved, before};
      }
      if (choice.saved > choices[best_level][best_bin].saved) best_level = level, best_bin = bin;
    }

  BoundLevels levels;
  if (!bins.empty()) levels.bits_saved = choices[best_level][best_bin].saved / double(cells);
  for (size_t level = best_level + 1, bin = best_bin; !bins.empty() && level--;
       bin = choices[level][bin].before)
    levels.bounds.push_back(bins[bin].least);
  if (has_zeros) levels.bounds.push_back(0);
  std::reverse(levels.bounds.begin(), levels.bounds.end());
  return levels;
}

Bytes BoundLevels::foreign_to(size_t level, const Strided& window) const {
  const double low = bounds[level], high = level + 1 < bounds.size() ? bounds[level + 1] : HUGE_VAL;
  Bytes flags;
  flags.reserve(size_t(cell_count(window.shape)));
  each_bound(window, [&](double bound) { flags.push_back(bound < low || bound >= high); });
  return flags;
}

BoundLevels BoundLevels::fewest() const {
  return {{bounds.begin(),
           bounds.begin() + std::min<ptrdiff_t>(bounds[0] ? 1 : 2, ptrdiff_t(bounds.size()))}};
}

}  // namespace bpk
