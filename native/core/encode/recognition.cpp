#include "encode/recognition.hpp"

#include <functional>

#include "encode/arithmetic.hpp"
#include "encode/goal.hpp"
#include "encode/rewritable.hpp"
#include "encode/watermark.hpp"

namespace bpk {
namespace {

constexpr int64_t kCellsPerLook = 256, kFewestLooks = 256, kMostLooks = 2048;
constexpr int64_t kLongestLook = 16;  // cells, in search of a value that is new
constexpr size_t kFewValues = 48;
constexpr int64_t kTiers[] = {1, 2, 4, 16};  // times that a value was seen
constexpr int kSlotBits = 12;
constexpr double kTellingBits = 13;

// Counts the distinct values on a lattice, and those that chance would put there.
class Hits {
 public:
  explicit Hits(const Exact& finest_step)
      : last_bit_(std::ldexp(1.0, finest_step.lowest_bit())),
        odd_part_(std::max(finest_step.to_double() / last_bit_, 1.0)) {}

  // `step` is 0 where the type is too coarse to tell.
  void add(double value, double step, CellType type) {
    const bool hit = step && is_multiple(value, step, type);
    ++(hit ? on_ : off_);
    if (!step) return;
    // Data that were rounded before have more hits than their type's spacing suggests.
    const bool is_round = value / last_bit_ == std::floor(value / last_bit_);
    const double spacing = type.size < 8 || !type.is_float() ? telling_step(value, type) / 4 : 0;
    chance_ += std::max(spacing / step, is_round / odd_part_);
  }

  bool any() const { return on_; }
  // The ends of a chunk, or of several that were joined, may lie off the lattice.
  bool nearly_all() const { return off_ <= (on_ ? 8 + on_ / 4 : 2); }
  // By Chernoff's bound.
  bool beyond_chance() const {
    return on_ > 1.5 * chance_ &&
           on_ * rough_log2(on_ / chance_) - 1.4427 * (on_ - chance_) > kTellingBits;
  }

 private:
  double last_bit_, odd_part_, on_ = 0, off_ = 0, chance_ = 0x1p-30;
};

// Exact values seldom recur, and may outnumber a lattice's few. So the values that were seen more
// often are also counted by themselves.
class Evidence {
 public:
  explicit Evidence(const Exact& finest_step) : tiers_(std::size(kTiers), Hits(finest_step)) {}

  Hits& tier(size_t number) { return tiers_[number]; }
  const Hits& all() const { return tiers_[0]; }
  bool beyond_chance() const {
    return std::any_of(tiers_.begin(), tiers_.end(), std::mem_fn(&Hits::beyond_chance));
  }

 private:
  std::vector<Hits> tiers_;
};

class Survey {
 public:
  explicit Survey(const WriteOptions& options)
      : Survey(options, coarsest_step(options.header.type(), component_bound(options.header))) {}

  // Whether it was new. Any coding leaves zeros and special values as they are.
  bool add(uint64_t pattern) {
    size_t slot = size_t(pattern * 0x9E3779B97F4A7C15 >> (64 - kSlotBits));
    while (seen_[slot].first && seen_[slot].first != pattern) slot = (slot + 1) % seen_.size();
    if (!pattern || !type_.is_finite(pattern)) return false;
    seen_[slot].first = pattern;
    const int64_t times = ++seen_[slot].second;
    const auto tier = size_t(std::find(std::begin(kTiers), std::end(kTiers), times) - kTiers);
    if (tier == std::size(kTiers)) return false;
    distinct_ += !tier;
    const double value = type_.to_double(pattern);
    if (!value || std::count(kept_.begin(), kept_.end(), pattern)) return false;
    if (stands_for_zero(value)) return has_substitutes = true, false;
    // Chunks of both kinds may have been joined.
    if (!is_multiple(value, coarsest_, type_))
      watermarked.tier(tier).add(value, unit_at(value, type_, unit_), type_);
    nested.tier(tier).add(value, finest_nested_step(coarsest_, telling_step(value, type_), type_),
                          type_);
    return !tier;
  }

  size_t distinct() const { return distinct_; }

  Evidence watermarked, nested;
  bool has_substitutes = false;

 private:
  Survey(const WriteOptions& options, const Exact& coarsest)
      : watermarked(options.watermark),
        nested(coarsest / finest_nesting(options.header.type())),
        type_(options.header.type()),
        kept_(kept_patterns(options.keep, type_)),
        unit_(options.watermark),
        coarsest_(coarsest.to_double()) {}

  // Where zero is kept, the cells that would have been rounded to it get its neighbour.
  bool stands_for_zero(double value) const {
    const double next = type_.is_float() ? std::ldexp(1.0, type_.min_exponent()) : 1;
    return value == next && std::count(kept_.begin(), kept_.end(), 0);
  }

  const CellType type_;
  const std::vector<uint64_t> kept_;
  const double unit_, coarsest_;
  std::vector<std::pair<uint64_t, int64_t>> seen_{size_t(1) << kSlotBits};  // and how often
  size_t distinct_ = 0;
};

}  // namespace

Origin origin_of(const Input& chunk, const WriteOptions& options, const uint8_t* ignored) {
  const Header& header = options.header;
  const CellType type = header.type();
  const int64_t cells = cell_count(header.shape);
  const int components = header.components();
  Origin origin = Origin::kNew;
  for (int component = 0; component < components; ++component) {
    const Strided values = chunk.component(component).values.with_fewest_axes();
    const int64_t width = values.shape.back(), stride = values.strides.back();
    Survey survey(options);
    // From a cell on, up to the first new value or the end. Returns where to go on.
    const auto look = [&](int64_t at, int64_t end) {
      for (uint64_t last = 0; at < end;) {
        const uint8_t* cell = cell_at(values, unravel(at, values.shape));
        for (const int64_t stop = std::min(end, at + width - at % width); at < stop;
             ++at, cell += stride) {
          const uint64_t pattern = type.load(cell);
          if (pattern == last || (ignored && ignored[at * components + component])) continue;
          if (survey.add(last = pattern)) return at + 1;
        }
      }
      return end;
    };
    const int64_t looks = std::clamp(cells / kCellsPerLook, kFewestLooks, kMostLooks);
    for (const int64_t place : spread_places(looks, cells))
      look(place, std::min(place + kLongestLook, cells));
    // A sample that has few values may have missed many.
    for (int64_t at = 0; at < cells && survey.distinct() < kFewValues;) at = look(at, cells);

    // A few values that replace some of the old ones are too little to go by.
    const Hits& marked = survey.watermarked.all();
    if (survey.watermarked.beyond_chance() || (!ignored && marked.any() && marked.nearly_all()))
      return Origin::kWatermarked;
    if (survey.nested.beyond_chance() || survey.nested.all().nearly_all() || survey.has_substitutes)
      origin = Origin::kNested;
  }
  return origin;
}

}  // namespace bpk
