#include "decode/missing.hpp"

#include <cfloat>
#include <cmath>

namespace bpk {
namespace {

// Data hardly ever end at these.
constexpr double kSureFills[] = {
    -999, -999.9, -9999,     -9999.9, -99999,   -999999, 1e20,     -1e20,     1e30,         -1e30,
    1e35, 1e36,   0x1.ep122, FLT_MAX, -FLT_MAX, DBL_MAX, -DBL_MAX, INT32_MIN, INT32_MIN + 1};
// Data may saturate at these, but hardly fill a part with them.
constexpr double kLikelyFills[] = {9999,  99999, 999999,    -32768,    -32767,
                                   32767, 65535, INT32_MAX, UINT32_MAX};
constexpr double kOtherFills[] = {99,    99.9,   99.99,  255,     999,
                                  999.9, 999.99, 9999.9, 9999.99, 99999.9};
constexpr double kHugeFill = 1e7;
// In widths of the other cells' range: how far from it a fill lies, and a zero that is one.
constexpr double kFillGap = 1.0 / 1024, kZeroGap = 8;

// Of those that the type holds. Floats are rounded, as their writers did.
template <size_t kCount>
Patterns patterns_of(const double (&values)[kCount], CellType type) {
  Patterns found;
  for (const double value : values) {
    if (!type.is_float() && std::abs(value) > 0x1p62) continue;
    const uint64_t pattern =
        type.is_float() ? type.nearest_float(value) : uint64_t(int64_t(value)) & type.all_bits();
    const double error = std::abs(type.to_double(pattern) - value);
    if (error <= (type.is_float() ? std::abs(value) / 256 : 0)) found.push_back(pattern);
  }
  return found;
}

bool ends_type(double value, CellType type) {
  return !type.is_float() && value == type.to_double(type.at_order(type.all_bits()));
}

// A positive value that merely lies apart may be a label, or where the data saturate.
bool looks_like_fill(double value, CellType type) {
  const auto is_near = [value](double it) { return std::abs(value - it) <= it * 0x1p-22; };
  return value < 0 || value >= kHugeFill || ends_type(value, type) ||
         std::any_of(std::begin(kOtherFills), std::end(kOtherFills), is_near) ||
         std::any_of(std::begin(kLikelyFills), std::end(kLikelyFills), is_near);
}

// A table of values is a constant grid with an offset for each point.
bool is_table(const CodedPart& part) {
  return part.point_offsets && part.grid.lowest == part.grid.highest;
}

// Of the cells that have no class.
struct OrdinaryRange {
  uint64_t ends[2];
  double low, high, step = 0;

  OrdinaryRange(const CodedPart& part, const Patterns& offsets)
      : ends{part.grid.lowest, part.grid.highest} {
    const Grid& grid = part.grid;
    if (is_table(part)) {
      for (size_t point = 0; point < offsets.size(); ++point) {
        const uint64_t it = (grid.lowest + offsets[point]) & grid.all_bits();
        if (!point || grid.order(it) < grid.order(ends[0])) ends[0] = it;
        if (!point || grid.order(it) > grid.order(ends[1])) ends[1] = it;
      }
    } else if (grid.linear) {
      step = std::ldexp(double(grid.step), grid.exponent);
    }
    low = grid.to_double(ends[0]), high = grid.to_double(ends[1]);
  }

  // Whether a class with this value is no continuation of it.
  bool excludes(double value, CellType type) const {
    const double gap = std::max(low - value, value - high), width = high - low;
    if (value == -1 && low >= 0) return true;
    if (!width) return false;  // the encoder makes a class of either of two values
    if (!value) return gap > kZeroGap * width;
    if (ends_type(value, type)) return true;
    return looks_like_fill(value, type) &&
           gap > std::max({kFillGap * width, step, type.is_float() ? 0.0 : 1.0});
  }
};

template <class Word>
void mark_words(CellType type, const Word* __restrict cells, const Patterns& fills,
                uint8_t* __restrict marks, int64_t count) {
  if (type.is_float()) {
    const auto infinity = Word(type.infinity());
    for (int64_t n = 0; n < count; ++n) marks[n] |= !marks[n] & ((cells[n] & infinity) == infinity);
  }
  for (const uint64_t fill : fills)
    for (int64_t n = 0; n < count; ++n) marks[n] |= !marks[n] & (cells[n] == Word(fill));
}

}  // namespace

bool fills_need_offsets(const CodedPart& part) { return is_table(part); }

Patterns fill_values(const Header& header, const CodedPart* coded, const Patterns& offsets) {
  const CellType type = header.type();
  Patterns fills = header.listed_fills;
  const auto add = [&](uint64_t pattern) {
    if (!is_listed_in(fills, pattern)) fills.push_back(pattern);
  };
  if (is_time(header.dtype)) add(type.sign_bit());
  const Patterns sure = patterns_of(kSureFills, type), likely = patterns_of(kLikelyFills, type);
  if (!coded) return std::for_each(sure.begin(), sure.end(), add), fills;

  const OrdinaryRange range(*coded, offsets);
  const bool has_range = !coded->progression, is_flat = range.low == range.high;
  const auto is_usual = [&](uint64_t it) {
    return is_listed_in(sure, it) || (is_flat && is_listed_in(likely, it));
  };
  for (const uint64_t end : range.ends)
    if (has_range && is_usual(end)) add(end);
  if (!coded->special) return fills;

  const SpecialCells& special = *coded->special;
  // Under an RMSE a chunk keeps its last value, and may have no other.
  const bool all_kept = special.layer.bands[0].low > 0 && header.mode != BPK_RMSE;
  for (size_t place = special.first_is_mask; place < special.palette.size(); ++place) {
    const uint64_t pattern = special.palette[place];
    const double value = type.to_double(pattern);
    if (!type.is_finite(pattern) || int(place) + 1 == special.transparent) continue;
    if (is_usual(pattern) || (all_kept && looks_like_fill(value, type)) ||
        (has_range && range.excludes(value, type)))
      add(pattern);
  }
  return fills;
}

void mark_missing(CellType type, const void* cells, const Patterns& fills, uint8_t* marks,
                  int64_t count, Workers& workers) {
  constexpr int64_t kPiece = kTaskCells / 8;
  workers.each(ceil_div(count, kPiece), [&](int64_t piece) {
    const int64_t first = piece * kPiece;
    const auto mark = [&](auto word) {
      mark_words(type, static_cast<const decltype(word)*>(cells) + first, fills, marks + first,
                 std::min(kPiece, count - first));
    };
    type.size == 1   ? mark(uint8_t())
    : type.size == 2 ? mark(uint16_t())
    : type.size == 4 ? mark(uint32_t())
                     : mark(uint64_t());
  });
}

}  // namespace bpk
