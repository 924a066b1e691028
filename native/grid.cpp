#include "grid.hpp"

#include <cfenv>
#include <limits>

#include "number.hpp"

namespace BOUNDPACK_ISA {
namespace {

constexpr int kRun = 512;  // cells handled at a time

// Other libraries may have set the thread to flush subnormals or to round another way.
class DefaultRounding {
 public:
  DefaultRounding() { std::fegetenv(&saved_), std::fesetenv(FE_DFL_ENV); }
  ~DefaultRounding() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

template <class Word>
struct WordRun {
  Word *high, *low, *signs;

  WordRun operator+(int64_t x) const { return {high + x, low ? low + x : low, signs ? signs + x : signs}; }
};

template <class Word>
WordRun<Word> row_of(const Words<Word>& words, int64_t b, int64_t z, int64_t y) {
  return {words.high.row(b, z, y), words.low.row(b, z, y), words.signs.row(b, z, y)};
}

template <class Bits, class Void>
Cells<Bits> typed(Cells<Void> cells) {
  return {static_cast<Bits*>(cells.data), cells.shape, cells.stride};
}

// Calls visit(b, z, y, x, count) for short runs along x.
template <class Visit>
void each_run(const Index& shape, Visit visit) {
  each_row(shape, [&](int64_t b, int64_t z, int64_t y) {
    for (int64_t x = 0; x < shape[3]; x += kRun) visit(b, z, y, x, int(std::min<int64_t>(kRun, shape[3] - x)));
  });
}

// A linear grid's points are integers below 2^53 times a power of two, so the doubles here are
// exact and the only rounding is the last one, as the format specifies.
template <class Number>
class Converter {
  using Bits = typename Number::Bits;
  static constexpr int kSignPlace = 8 * sizeof(Bits) - 1;

 public:
  explicit Converter(const Grid& grid)
      : grid_(grid), origin_(double(int64_t(grid.origin))), step_(double(grid.step)),
        unit_(std::ldexp(1.0, grid.exponent)), up_first_(std::ldexp(1.0, -grid.exponent / 2)),
        up_second_(std::ldexp(1.0, -grid.exponent - -grid.exponent / 2)),
        // Counting from the point nearest zero keeps a value's cell the same whatever the origin.
        first_point_(grid.linear ? double(int64_t(grid.origin) / int64_t(grid.step)) : 0) {}

  // The value in the grid's units. Two factors, since 2^1074 is no double.
  INLINE double in_units(double value) const { return value * up_first_ * up_second_; }

  void decode(WordRun<const int32_t> words, int count, Bits* __restrict out) const {
    const Grid& grid = grid_;
    const int32_t *__restrict high = words.high, *__restrict low = words.low, *__restrict signs = words.signs;
    const int32_t last_narrow = int32_t(std::min<uint64_t>(grid.last, INT32_MAX));
    auto narrow_point = [=](int i) { return std::min(std::max(high[i], 0), last_narrow); };
    auto wide_point = [=, last = grid.last, bits = grid.low_bits](int i) {
      return std::min((uint64_t(uint32_t(high[i])) << bits) + uint32_t(low[i]), last);
    };
    auto linear = [&](auto point) {
      const double step = step_, origin = origin_, unit = unit_;
      const double lowest = Number::widen(Bits(grid.lowest)), highest = Number::widen(Bits(grid.highest));
      for (int i = 0; i < count; ++i) {
        const double value = (double(point(i)) * step + origin) * unit;
        const double raised = value < lowest ? lowest : value;
        out[i] = Number::narrow(raised > highest ? highest : raised);
      }
    };
    auto patterns = [&](auto point) {
      const Bits step = Bits(grid.step), origin = Bits(grid.origin);
      const Bits lowest = Bits(grid.lowest), highest = Bits(grid.highest);
      for (int i = 0; i < count; ++i) {
        Bits bits = Bits(origin + step * Bits(point(i)));
        if constexpr (Number::kFloat) bits ^= Bits(Bits(signs[i]) << kSignPlace);
        bits = Number::key(bits) < Number::key(lowest) ? lowest : bits;
        out[i] = Number::key(bits) > Number::key(highest) ? highest : bits;
      }
    };
    if (grid.linear) low ? linear([&](int i) { return int64_t(wide_point(i)); }) : linear(narrow_point);
    else low ? patterns(wide_point) : patterns(narrow_point);
    for (const auto& pair : grid.substitutes) {
      const Bits from = Bits(pair[0]), to = Bits(pair[1]);
      for (int i = 0; i < count; ++i) out[i] = out[i] == from ? to : out[i];
    }
  }

  // Values off the grid, NaN too, get one of its ends.
  void encode(const Bits* __restrict values, int count, WordRun<int32_t> words) const {
    const Grid& grid = grid_;
    int32_t *__restrict high = words.high, *__restrict low = words.low, *__restrict signs = words.signs;
    auto write = [&](auto narrow_type, auto point) {
      const int bits = grid.low_bits;
      if (!low) for (int i = 0; i < count; ++i) high[i] = int32_t(decltype(narrow_type)(point(i)));
      else for (int i = 0; i < count; ++i) {
        const uint64_t n = uint64_t(point(i));
        high[i] = int32_t(n >> bits), low[i] = int32_t(n - (n >> bits << bits));
      }
    };
    if (grid.linear) {
      const double phase = origin_ - first_point_ * step_, inverse = 1 / step_, last = double(grid.last);
      return write(int32_t(), [=, self = *this](int i) {
        const double n = __builtin_floor((self.in_units(Number::widen(values[i])) - phase) * inverse + 0.5) - self.first_point_;
        const double raised = n > 0 ? n : 0;
        return raised < last ? raised : last;
      });
    }
    const uint64_t step = grid.step, last = grid.last, start = grid.origin - step / 2;
    auto above_start = [=](int i) {
      if constexpr (Number::kFloat) return uint64_t(values[i] & Bits(~Bits{}) >> 1) - start;
      else return uint64_t(Number::key(values[i])) - start;
    };
    if (step & (step - 1)) write(uint32_t(), [=](int i) { return std::min(above_start(i) / step, last); });
    else write(uint32_t(), [=, shift = __builtin_ctzll(step)](int i) { return std::min(above_start(i) >> shift, last); });
    if constexpr (Number::kFloat)
      for (int i = 0; i < count; ++i) signs[i] = int32_t(values[i] >> kSignPlace);
  }

 private:
  const Grid& grid_;
  const double origin_, step_, unit_, up_first_, up_second_, first_point_;
};

template <class Number>
class Checker {
  using Bits = typename Number::Bits;

 public:
  Checker(const Grid& grid, const Tolerance& tolerance, const Tiling& tiles)
      : grid_(grid), converter_(grid), tolerance_(tolerance), tiles_(tiles) {}

  void check_run(WordRun<const int32_t> words, const Bits* __restrict values,
                 const uint8_t* __restrict holes, const Index& at, int count) {
    Bits decoded[kRun];
    alignas(32) double errors[kRun + 4];
    alignas(32) uint8_t suspect[kRun + 8];
    converter_.decode(words, count, decoded);
    if (holes) for (int i = 0; i < count; ++i) decoded[i] = holes[i] ? values[i] : decoded[i];
    const double limit = tolerance_.relative ? 0 : tolerance_.limit;
    for (int i = 0; i < count; ++i) {
      const double error = distance(values[i], decoded[i]);
      errors[i] = error > 0 ? error : 0;  // a hole's NaN is no error
      suspect[i] = (values[i] != decoded[i]) & !(error < limit);
    }
    if (tolerance_.unclamped) mark_unstable(words, values, holes, count, suspect);
    store(suspect + count, uint64_t(0));
    for (int first = 0; first < count; first += 8)
      for (uint64_t flags = load<uint64_t>(suspect + first); flags; flags &= flags - 1) {
        const int i = first + __builtin_ctzll(flags) / 8;
        if (suspect[i] == kUnstable || misses(values[i], decoded[i]))
          errors[i] = fix(words + i, values[i], decoded[i], {at[0], at[1], at[2], at[3] + i});
        else if (tolerance_.relative)
          findings_.max_share = std::max(findings_.max_share, errors[i] / std::fabs(Number::widen(values[i])));
      }
    store(errors + count, Doubles{});
    Doubles squares{}, largest = largest_;
    for (int i = 0; i < count; i += 4) {
      const Doubles error = load<Doubles>(errors + i), scaled = error * tolerance_.unit;
      squares += scaled * scaled;
      largest = error > largest ? error : largest;
    }
    squares_ += squares, largest_ = largest;
  }

  Findings finish() {
    findings_.squares = total(squares_);
    findings_.max_error = std::max({largest_[0], largest_[1], largest_[2], largest_[3]});
    return std::move(findings_);
  }

 private:
  static constexpr uint8_t kUnstable = 2;

  static INLINE Bits whole_distance(Bits a, Bits b) { return Bits(Number::key(a) > Number::key(b) ? a - b : b - a); }

  // Rounded, but monotonic: what comes out below a limit is below it.
  static INLINE double distance(Bits a, Bits b) {
    if constexpr (!Number::kFloat) return double(whole_distance(a, b));
    return std::fabs(Number::widen(a) - Number::widen(b));
  }

  // Exact, or for a relative limit, on the safe side.
  bool misses(Bits value, Bits decoded) const {
    if (tolerance_.limit == 0) return value != decoded;
    if constexpr (!Number::kFloat) return whole_distance(value, decoded) > tolerance_.whole;
    const double a = Number::widen(value), b = -Number::widen(decoded), sum = a + b;
    if (tolerance_.relative) return !(std::fabs(sum / a) <= tolerance_.limit * (1 - 0x1p-50));
    if (std::fabs(sum) != tolerance_.limit) return !(std::fabs(sum) < tolerance_.limit);
    const double lost = std::fabs(a) >= std::fabs(b) ? b - (sum - a) : a - (sum - b);
    return lost != 0 && (lost > 0) == (sum > 0);
  }

  // A value may be rounded only to a point that meets the bound and stays put in later rounds.
  void mark_unstable(WordRun<const int32_t> words, const Bits* values, const uint8_t* holes, int count,
                     uint8_t* suspect) const {
    const Converter<Number> later(*tolerance_.unclamped);
    Bits points[kRun];
    int32_t high[kRun], low[kRun];
    later.decode(words, count, points);
    later.encode(points, count, {high, words.low ? low : nullptr, nullptr});
    for (int i = 0; i < count; ++i) {
      const bool moves = high[i] != words.high[i] || (words.low && low[i] != words.low[i]);
      if (!moves && distance(values[i], points[i]) < tolerance_.limit) continue;
      if (!(holes && holes[i]) && (moves || misses(values[i], points[i]))) suspect[i] = kUnstable;
    }
  }

  // Corrects the cell if the grid has corrections and one helps, else patches it; returns its error.
  double fix(WordRun<const int32_t> words, Bits value, Bits decoded, const Index& at) {
    if (value == decoded) return 0;
    int64_t tile = 0, inner = 0;
    for (int axis = 0; axis < 4; ++axis) {
      const uint32_t index = uint32_t(at[axis]), extent = uint32_t(tiles_.tile[axis]);
      tile = tile * tiles_.count[axis] + index / extent;
      inner = inner * extent + index % extent;
    }
    const int64_t place = tile * tiles_.tile_cells() + inner;
    if (grid_.correction) {
      const double point = (converter_.in_units(Number::widen(value)) - double(int64_t(grid_.origin))) / double(grid_.step);
      const double amount = __builtin_rint((point - *words.high) / grid_.correction);
      if (std::fabs(amount) <= 127) {
        const int32_t moved = *words.high + int32_t(amount) * grid_.correction;
        Bits corrected;
        converter_.decode({&moved, nullptr, nullptr}, 1, &corrected);
        if (!misses(value, corrected)) {
          findings_.corrections.push_back(place << 8 | uint8_t(int(amount)));
          return distance(value, corrected);
        }
      }
    }
    findings_.patches.insert(findings_.patches.end(), {place, std::make_signed_t<Bits>(value - decoded)});
    return 0;
  }

  const Grid& grid_;
  const Converter<Number> converter_;
  const Tolerance& tolerance_;
  const Tiling& tiles_;
  Findings findings_;
  Doubles squares_{}, largest_{};
};

}  // namespace

std::optional<Extremes> find_extremes(char kind, int size, Cells<const void> values, Cells<const uint8_t> holes) {
  std::optional<Extremes> extremes;
  with_number(kind, size, [&](auto number) {
    using Number = decltype(number);
    using Bits = typename Number::Bits;
    using Key = decltype(Number::key(0));
    const auto cells = typed<const Bits>(values);
    constexpr Key kTop = std::numeric_limits<Key>::max(), kBottom = std::numeric_limits<Key>::min();
    constexpr Bits kOnes = Bits(~Bits{});
    Key lowest = kTop, highest = kBottom;
    Bits smallest = kOnes, all = 0;
    auto scan = [&](const Bits* row, auto hole) {
      Key low = lowest, high = highest;
      Bits small = smallest, bits = all;
      for (int64_t x = 0, width = values.shape[3]; x < width; ++x) {
        const Key key = Number::key(row[x]), out = Key(-Key(hole(x)));
        low = std::min(low, Key((key & ~out) | (kTop & out)));
        high = std::max(high, Key((key & ~out) | (kBottom & out)));
        small = std::min(small, Bits((row[x] & kOnes >> 1) | Bits(out)));
        bits |= row[x] & Bits(~out);
      }
      lowest = low, highest = high, smallest = small, all = bits;
    };
    each_row(values.shape, [&](int64_t b, int64_t z, int64_t y) {
      if (holes) scan(cells.row(b, z, y), [row = holes.row(b, z, y)](int64_t x) { return row[x] != 0; });
      else scan(cells.row(b, z, y), [](int64_t) { return false; });
    });
    // A key's key is its pattern.
    if (lowest <= highest) extremes = {Bits(Number::key(Bits(lowest))), Bits(Number::key(Bits(highest))), smallest, all};
  });
  return extremes;
}

void quantise(const Grid& grid, Cells<const void> values, Words<int32_t> words) {
  const DefaultRounding rounding;
  with_number(grid.kind, grid.size, [&](auto number) {
    using Number = decltype(number);
    const Converter<Number> converter(grid);
    const auto cells = typed<const typename Number::Bits>(values);
    each_run(values.shape, [&](int64_t b, int64_t z, int64_t y, int64_t x, int count) {
      converter.encode(cells.row(b, z, y) + x, count, row_of(words, b, z, y) + x);
    });
  });
}

void reconstruct(const Grid& grid, Words<const int32_t> words, Cells<const int8_t> corrections,
                 Cells<const uint8_t> classes, const std::vector<uint64_t>& palette, Cells<void> out) {
  const DefaultRounding rounding;
  with_number(grid.kind, grid.size, [&](auto number) {
    using Bits = typename decltype(number)::Bits;
    const Converter<decltype(number)> converter(grid);
    const auto cells = typed<Bits>(out);
    Bits special[256] = {};
    std::copy_n(palette.begin(), std::min<size_t>(palette.size(), 255), special + 1);
    each_run(out.shape, [&](int64_t b, int64_t z, int64_t y, int64_t x, int count) {
      int32_t corrected[kRun];
      Bits staged[kRun];
      Bits* const target = cells.row(b, z, y) + x * out.stride[3];
      Bits* __restrict const values = out.stride[3] == 1 ? target : staged;
      WordRun<const int32_t> run = row_of(words, b, z, y) + x;
      if (corrections) {
        const int8_t* __restrict amounts = corrections.row(b, z, y) + x;
        const int32_t size = grid.correction;
        for (int i = 0; i < count; ++i) corrected[i] = run.high[i] + amounts[i] * size;
        run.high = corrected;
      }
      converter.decode(run, count, values);
      if (classes) {
        const uint8_t* __restrict kinds = classes.row(b, z, y) + x;
        const Bits only = special[1];
        if (palette.size() == 1) for (int i = 0; i < count; ++i) values[i] = kinds[i] ? only : values[i];
        else for (int i = 0; i < count; ++i) values[i] = kinds[i] ? special[kinds[i]] : values[i];
      }
      if (out.stride[3] != 1) for (int i = 0; i < count; ++i) target[i * out.stride[3]] = values[i];
    });
  });
}

Findings check(const Grid& grid, Words<const int32_t> words, Cells<const void> values,
               Cells<const uint8_t> holes, const Tolerance& tolerance, const Tiling& tiles,
               const Index& start) {
  const DefaultRounding rounding;
  Findings findings;
  with_number(grid.kind, grid.size, [&](auto number) {
    Checker<decltype(number)> checker(grid, tolerance, tiles);
    const auto cells = typed<const typename decltype(number)::Bits>(values);
    each_run(values.shape, [&](int64_t b, int64_t z, int64_t y, int64_t x, int count) {
      checker.check_run(row_of(words, b, z, y) + x, cells.row(b, z, y) + x, holes ? holes.row(b, z, y) + x : nullptr,
                        {start[0] + b, start[1] + z, start[2] + y, start[3] + x}, count);
    });
    findings = checker.finish();
  });
  return findings;
}

}  // namespace BOUNDPACK_ISA
