#include "encode/fills.hpp"

namespace bpk {
namespace {

constexpr double kFar = 8, kCustomaryFar = 0.5;  // times the range of the other values
constexpr size_t kMaxCodes = 8;
constexpr size_t kMaxFills = 32, kMaxFillsWithoutBound = 8;  // each takes a pass over the part

// As fills are: all nines to six digits, as in -999 or 99.99, or an integer type's end.
bool is_customary(Number value) {
  const double size = value.abs().to_double();
  for (const double end : {0x1p7, 0x1p8, 0x1p15, 0x1p16, 0x1p31, 0x1p32})
    if (size == end || size == end - 1) return true;
  if (size < 9.9 || size >= 1e6) return false;
  int64_t one = 100000;  // in units of the sixth digit
  for (double next = 10; size >= next; next *= 10) one /= 10;
  const int64_t lack = 1000000 - (Exact(size) * one).round().to_int64();
  for (int64_t power = 1; power <= one; power *= 10)
    if (lack == power) return true;
  return false;
}

// A fill at an end of the range, and those beside it, as -9999 with -9998 or -8888. They are all
// that lie over half as far from the centre, if those are few and far from the rest.
class FillCodes {
 public:
  FillCodes(Number end, Number centre) : centre_(centre), codes_{end} {
    const double reach = std::abs(end.to_double() / 2 - centre.to_double() / 2);
    below_ = centre.to_double() - reach, above_ = centre.to_double() + reach;
  }

  bool too_many() const { return codes_.size() > kMaxCodes; }

  bool is_far(Number value) const {
    return value.to_double() < below_ || value.to_double() > above_;
  }

  void add(Number value) {
    if (is_far(value)) {
      if (too_many()) return;
      const auto place = std::lower_bound(codes_.begin(), codes_.end(), value);
      if (place == codes_.end() || *place != value) codes_.insert(place, value);
    } else {
      low_ = std::min(low_, value), high_ = std::max(high_, value);
    }
  }

  std::vector<Number> result(double floor) const {
    const bool others = low_ <= high_;
    const auto apart = [&](Number code) {
      return lies_apart(code, others ? low_ : centre_, others ? high_ : centre_, kFar, floor);
    };
    if (too_many() || !std::all_of(codes_.begin(), codes_.end(), apart)) return {};
    return codes_;
  }

 private:
  Number centre_, low_ = HUGE_VAL, high_ = -HUGE_VAL;
  double below_, above_;
  std::vector<Number> codes_;  // sorted
};

std::vector<Number> fill_codes(const PartStatistics& statistics, Number end, double floor) {
  std::vector<Number> distinct = statistics.sample();
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  FillCodes codes(end, distinct[distinct.size() / 2]);
  for (const Number value : distinct) codes.add(value);
  // The sample spares most parts the look at every cell.
  if (codes.result(floor).empty()) return {};

  // Each pass takes the next value in from both ends.
  for (Number low = statistics.lowest(), high = statistics.highest(); low <= high;) {
    codes.add(low), codes.add(high);
    if (low == high || codes.too_many() || !(codes.is_far(low) || codes.is_far(high))) break;
    const auto inner = statistics.between(low, high);
    low = inner.lowest, high = inner.highest;
  }
  return codes.result(floor);
}

bool is_fill(const PartStatistics& statistics, Number end, double floor) {
  const std::vector<Number>& sample = statistics.sample();
  const double times = fill_distance(end);
  const bool highest = end == statistics.highest();
  auto first = sample.begin(), stop = sample.end();
  if (highest)
    stop = std::lower_bound(first, stop, end);
  else
    first = std::upper_bound(first, stop, end);
  const bool frequent = 200 * (sample.size() - size_t(stop - first)) >= sample.size();
  // The other end may be a fill too, and there may be further strays.
  if (first != stop) first = std::upper_bound(first, stop, *first);
  if (first != stop) stop = std::lower_bound(first, stop, stop[-1]);
  if (stop - first > 1) {
    const auto trim = frequent ? 0 : (stop - first) / 200;
    const Number low = first[trim], high = stop[-1 - trim];
    if (lies_apart(end, low, high, frequent ? 8 : 1 << 20, floor)) return true;
    if (!lies_apart(end, low, high, times, floor)) return false;
  }
  // The sample cannot tell a fill from the end of a long tail; the other cells can.
  const Number next = statistics.nearest_other(end);
  const Number opposite = highest ? statistics.lowest() : statistics.highest();
  return lies_apart(end, std::min(next, opposite), std::max(next, opposite), times, floor);
}

std::vector<Number> fills_at(const PartStatistics& statistics, Number end, double floor) {
  if (is_fill(statistics, end, floor)) return {end};
  return is_customary(end) ? fill_codes(statistics, end, floor) : std::vector<Number>();
}

}  // namespace

double fill_distance(Number value) { return is_customary(value) ? kCustomaryFar : kFar; }

bool lies_apart(Number value, Number low, Number high, double times, double floor) {
  const Number width = std::max(high - low, Number(floor));
  const Number least = times < 1 ? Number(width.to_double() * times) : width.scaled(times);
  return std::max(value - high, low - value) > least && least > 0;
}

Fills mark_fills(PartStatistics& statistics, double bound) {
  const auto next_fills = [&](double floor) {
    std::vector<Number> found = fills_at(statistics, statistics.highest(), floor);
    return found.empty() ? fills_at(statistics, statistics.lowest(), floor) : found;
  };
  Fills fills;
  while (fills.values.size() < (bound ? kMaxFills : kMaxFillsWithoutBound) && statistics.varies()) {
    const std::vector<Number> found = next_fills(2 * bound);
    if (found.empty()) break;
    if (bound && !fills.differ_without_bound)
      fills.differ_without_bound =
          fills.values.size() >= kMaxFillsWithoutBound || next_fills(0) != found;
    for (const Number fill : found) statistics.mark_fill(fill), fills.values.push_back(fill);
  }
  return fills;
}

}  // namespace bpk
