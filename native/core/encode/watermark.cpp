#include "encode/watermark.hpp"

#include <numeric>

#include "encode/arithmetic.hpp"

namespace bpk {
namespace {

// Of nine bits, so that none divides a nested lattice's step, and far from dividing a power of two.
constexpr int kPrimes[] = {269, 271, 277, 281, 283, 307, 311, 313, 317, 337, 347,
                           349, 353, 359, 367, 379, 383, 389, 397, 401, 419, 421,
                           433, 439, 457, 461, 463, 467, 479, 487, 491, 499};
constexpr double kFinestShare = 128, kMostDoublings = 8;
constexpr double kLongInteger = 0x1p49;  // beyond which a grid may not be linear

}  // namespace

double watermark_unit(double bound) {
  if (bound < 0x1p-900 || bound > 0x1p900) return 0;
  // Another prime for another bound, so that values can be compressed further on purpose.
  int exponent;
  const int mantissa = int(64 * std::frexp(bound, &exponent));
  const double prime = kPrimes[(3 * exponent + mantissa) & 31];
  return std::ldexp(prime, binary_exponent(bound / kFinestShare / prime) - 1);
}

double telling_step(double magnitude, CellType type) {
  // A grid's points must stay below 2^53 of their last bit.
  const int exponent = binary_exponent(magnitude), for_grid = exponent - 42;
  if (!type.is_float()) return std::ldexp(1.0, std::max(2, for_grid));
  const int spacing = std::max(exponent - 1, type.min_exponent()) - type.fraction_bits();
  return std::ldexp(1.0, std::max(spacing + 2, for_grid));
}

double unit_at(double magnitude, CellType type, double unit) {
  const double least = telling_step(magnitude, type);
  // A short float has room only near zero, and chunks of both kinds would hide each other.
  if (type.is_float() && type.size == 2) return 0;
  if (!type.is_float() && std::abs(magnitude) >= kLongInteger) return 0;
  if (kMostDoublings * unit < least) return 0;
  while (unit < least) unit *= 2;
  return unit;
}

bool is_multiple(double value, double step, CellType type) {
  const double point = std::rint(value / step) * step;
  return (type.is_float() ? rounded_to(point, type) : std::rint(point)) == value;
}

void clamp_to_watermark(PartStatistics& statistics, const Pins& pins) {
  const Exact unit = statistics.watermark;
  const Exact low = -floor_to(-statistics.lowest().exact(), unit),
              high = floor_to(statistics.highest().exact(), unit);
  const auto clamp_for = [&](Number end, const Exact& point) -> std::optional<Number> {
    const auto covers = [&](const ValuePin& pin) { return pin.covers(end); };
    if (low > high || std::any_of(pins.begin(), pins.end(), covers) ||
        is_frequent(statistics, {end, end, end}))
      return {};
    const CellType type = statistics.type;
    return type.is_float() ? rounded_to(point.to_double(), type) : point.round().to_int64();
  };
  statistics.lower_clamp = clamp_for(statistics.lowest(), low);
  statistics.upper_clamp = clamp_for(statistics.highest(), high);
}

Exact watermarked_reach(const PartStatistics& statistics, const Exact& bound) {
  return bound - spacing(statistics.magnitude(), statistics.type) / 2;
}

MaybeSource watermarked_grid(const PartStatistics& statistics, double unit) {
  const std::vector<Number>& sample = statistics.sample();
  std::optional<int64_t> first;
  int64_t gap = 0;
  size_t strays = 0;
  for (const Number cell : sample) {
    const double value = cell.to_double(), step = unit_at(value, statistics.type, unit);
    if (cell == statistics.lowest() || cell == statistics.highest() || !value) continue;
    if (!step || !is_multiple(value, step, statistics.type)) {
      if (64 * ++strays > sample.size()) return {};
      continue;
    }
    const auto point = int64_t(std::rint(value / step) * (step / unit));
    gap = std::gcd(gap, point - first.value_or(point)), first = first.value_or(point);
  }
  if (!gap) return {};
  return SourceGrid{Exact(unit) * gap, Exact(unit) * *first};
}

}  // namespace bpk
