#include "grid.hpp"

#include <limits>

#include "number.hpp"

namespace BOUNDPACK_ISA {
namespace {

constexpr int kRun = 512;  // cells handled at a time

INLINE Doubles magnitude(Doubles lanes) {
  typedef int64_t Patterns __attribute__((vector_size(sizeof(Doubles))));
  return Doubles(Patterns(lanes) & INT64_MAX);
}

template <class Word>
struct WordRun {
  Word *high, *low, *signs;

  WordRun operator+(int64_t x) const {
    return {high + x, low ? low + x : low, signs ? signs + x : signs};
  }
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
    for (int64_t x = 0; x < shape[3]; x += kRun)
      visit(b, z, y, x, int(std::min<int64_t>(kRun, shape[3] - x)));
  });
}

// Whether the origin and every n * step are float32 values, so that their sum rounds just once.
bool fits_floats(const Grid& grid) {
  auto digits = [](uint64_t number) { return number ? number >> __builtin_ctzll(number) : 0; };
  return grid.linear && grid.exponent >= -149 && grid.exponent <= 127 - 53 && grid.last < 1 << 24 &&
         digits(grid.step) <= (1 << 24) / (grid.last + 1) &&
         digits(std::abs(int64_t(grid.origin))) < 1 << 24;
}

template <class Number>
INLINE bool covers(const Pin& pin, typename Number::Bits value) {
  using Bits = typename Number::Bits;
  return (Number::key(value) >= Number::key(Bits(pin.lowest))) &
         (Number::key(value) <= Number::key(Bits(pin.highest)));
}

// Most runs have no cell of a pin, which is quicker to see than which cells it covers.
template <class Number>
INLINE bool may_cover(const Pin pin, const typename Number::Bits* values, int count) {
  using Bits = typename Number::Bits;
  // As patterns, a pin's cells lie in one span; floats around zero do so without their signs.
  const bool around_zero = Number::kFloat && pin.lowest != pin.highest;
  const Bits mask = Bits(Bits(~Bits{}) >> around_zero), first = around_zero ? 0 : Bits(pin.lowest);
  const Bits span = around_zero ? Bits(std::max(pin.lowest & mask, pin.highest & mask))
                                : Bits(pin.highest - first);
  Bits nearest = Bits(~Bits{});
  for (int i = 0; i < count; ++i) nearest = std::min(nearest, Bits((values[i] & mask) - first));
  return nearest <= span;
}

// A linear grid's points are integers below 2^53 times a power of two, so the doubles here are
// exact and the only rounding is the last one, as the format specifies.
template <class Number>
class Converter {
  using Bits = typename Number::Bits;
  static constexpr int kSignPlace = 8 * sizeof(Bits) - 1;

 public:
  explicit Converter(const Grid& grid)
      : grid_(grid),
        origin_(double(int64_t(grid.origin))),
        step_(double(grid.step)),
        unit_(std::ldexp(1.0, grid.exponent)),
        up_first_(std::ldexp(1.0, -grid.exponent / 2)),
        up_second_(std::ldexp(1.0, -grid.exponent - -grid.exponent / 2)),
        // Counting from the point nearest zero keeps a value's cell the same whatever the origin.
        first_point_(grid.linear ? double(int64_t(grid.origin) / int64_t(grid.step)) : 0),
        in_floats_(Number::kFloat && sizeof(Bits) == 4 && fits_floats(grid)) {}

  // The value in the grid's units. Two factors, since 2^1074 is no double.
  INLINE double in_units(double value) const { return value * up_first_ * up_second_; }

  double exact_point(Bits value) const {
    return (in_units(Number::widen(value)) - origin_) / step_;
  }

  void decode(WordRun<const int32_t> words, int count, Bits* __restrict out) const {
    const Grid& grid = grid_;
    const int32_t *__restrict high = words.high, *__restrict low = words.low, *__restrict signs = words.signs;
    const int32_t last_narrow = int32_t(std::min<uint64_t>(grid.last, INT32_MAX));
    auto narrow_point = [=](int i) { return std::min(std::max(high[i], 0), last_narrow); };
    auto wide_point = [=, last = grid.last, bits = grid.low_bits](int i) {
      return std::min((uint64_t(uint32_t(high[i])) << bits) + uint32_t(low[i]), last);
    };
    auto linear = [&](auto point) {
      // Rounding and clamping commute, and float32 is cheaper to clamp.
      using Real = std::conditional_t<Number::kFloat && sizeof(Bits) == 4, float, double>;
      const double step = step_ * unit_, origin = origin_ * unit_;
      const Real lowest = Real(Number::widen(Bits(grid.lowest))),
                 highest = Real(Number::widen(Bits(grid.highest)));
      for (int i = 0; i < count; ++i) {
        const Real value = Real(double(point(i)) * step + origin);
        const Real raised = value > lowest ? value : lowest;
        out[i] = Number::narrow(highest < raised ? highest : raised);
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
    if (in_floats_ && !low) {
      const float step = float(step_ * unit_), origin = float(origin_ * unit_);
      const float lowest = float(Number::widen(Bits(grid.lowest))),
                  highest = float(Number::widen(Bits(grid.highest)));
      for (int i = 0; i < count; ++i)
        out[i] = Number::narrow(min(highest, max(float(narrow_point(i)) * step + origin, lowest)));
    } else if (grid.linear)
      low ? linear([&](int i) { return int64_t(wide_point(i)); }) : linear(narrow_point);
    else
      low ? patterns(wide_point) : patterns(narrow_point);
    for (const auto& pair : grid.substitutes) {
      const Bits from = Bits(pair[0]), to = Bits(pair[1]);
      for (int i = 0; i < count; ++i) out[i] = out[i] == from ? to : out[i];
    }
  }

  // Values off the grid, NaN too, get one of its ends.
  void encode(const Bits* __restrict values, int count, WordRun<int32_t> words, double up = 0.5,
              int nest = 1) const {
    const Grid& grid = grid_;
    int32_t* __restrict high = words.high, * __restrict low = words.low, * __restrict signs = words.signs;
    auto write = [&](auto narrow_type, auto point) {
      const int bits = grid.low_bits;
      if (!low)
        for (int i = 0; i < count; ++i) high[i] = int32_t(decltype(narrow_type)(point(i)));
      else
        for (int i = 0; i < count; ++i) {
          const uint64_t n = uint64_t(point(i));
          high[i] = int32_t(n >> bits), low[i] = int32_t(n - (n >> bits << bits));
        }
    };
    if (grid.linear) {
      const double phase = origin_ - first_point_ * step_, inverse = 1 / step_,
                   last = double(grid.last);
      const double up_first = up_first_, up_second = up_second_, first = first_point_;
      auto steps = [=, start = phase * unit_, scale = in_units(inverse)](int i) {
        // The same result with less work, where the powers of two cannot overflow.
        if constexpr (sizeof(Bits) < 8) return (Number::widen(values[i]) - start) * scale;
        return (Number::widen(values[i]) * up_first * up_second - phase) * inverse;
      };
      auto on_grid = [=](double n) { return min(max(n - first, 0.0), last); };
      // Where a step is a few of the dtype's own, ties are common, and must not all go one way.
      if (nest == 1 && up == 0.5)
        return write(int32_t(), [=](int i) { return on_grid(__builtin_rint(steps(i))); });
      if (nest == 1)
        return write(int32_t(), [=](int i) { return on_grid(__builtin_floor(steps(i) + up)); });
      return write(int32_t(), [=, reach = double((nest - 1) / 2)](int i) {
        const double place = steps(i), centre = __builtin_rint(place / nest) * nest;
        return on_grid(min(max(__builtin_floor(place + up), centre - reach), centre + reach));
      });
    }
    const uint64_t step = grid.step, last = grid.last;
    const uint64_t lead = up == 0.5 ? step / 2 : std::min(uint64_t(up * double(step)), step - 1);
    // A negative float rises as its magnitude falls.
    const uint64_t start = grid.origin - lead, negative_start = grid.origin - (step - 1 - lead);
    auto above_start = [=](int i) {
      if constexpr (Number::kFloat)
        return uint64_t(values[i] & Bits(~Bits{}) >> 1) -
               (values[i] >> kSignPlace ? negative_start : start);
      else
        return uint64_t(Number::key(values[i])) - start;
    };
    if (step & (step - 1))
      write(uint32_t(), [=](int i) { return std::min(above_start(i) / step, last); });
    else
      write(uint32_t(), [=, shift = __builtin_ctzll(step)](int i) {
        return std::min(above_start(i) >> shift, last);
      });
    if constexpr (Number::kFloat)
      for (int i = 0; i < count; ++i) signs[i] = int32_t(values[i] >> kSignPlace);
  }

 private:
  const Grid& grid_;
  const double origin_, step_, unit_, up_first_, up_second_, first_point_;
  const bool in_floats_;
};

template <class Number>
class Checker {
  using Bits = typename Number::Bits;

 public:
  Checker(const Grid& grid, const Tolerance& tolerance, const Tiling& tiles)
      : grid_(grid), converter_(grid), tolerance_(tolerance), tiles_(tiles) {
    if (tolerance.unclamped) later_.emplace(*tolerance.unclamped);
  }

  void check_run(WordRun<const int32_t> words, const Bits* __restrict values,
                 const uint8_t* __restrict holes, const Index& at, int count) {
    Bits decoded[kRun];
    alignas(32) double errors[kRun + 4], share_memory[kRun + 4];
    converter_.decode(words, count, decoded);
    if (holes)
      for (int i = 0; i < count; ++i) decoded[i] = holes[i] ? values[i] : decoded[i];
    at_ = at, row_place_ = -1;
    if (tolerance_.limit == 0) {
      if (std::memcmp(values, decoded, count * sizeof(Bits)))
        for (int i = 0; i < count; ++i) patch(i, values[i], decoded[i]);
      return;
    }
    if (tolerance_.unclamped) patch_unstable(words, values, count, decoded);
    for (const Pin& pin : tolerance_.pins)
      if (may_cover<Number>(pin, values, count)) hold(pin, words.high, values, count, decoded);
    if (holes)  // which may be NaN
      for (int i = 0; i < count; ++i) {
        const double error = error_of(values[i], decoded[i]);
        errors[i] = values[i] == decoded[i] ? 0 : error;
      }
    else
      for (int i = 0; i < count; ++i) errors[i] = error_of(values[i], decoded[i]);
    double* const measures = tolerance_.relative ? share_memory : errors;
    if (tolerance_.relative)
      for (int i = 0; i < count; ++i)
        share_memory[i] = errors[i] == 0 ? 0 : errors[i] / std::fabs(Number::widen(values[i]));
    store(errors + count, Doubles{}), store(measures + count, Doubles{});

    // Suspects are listed first, since a branch for each would often be mispredicted. They count
    // in the sums once they are settled.
    const double safe = tolerance_.limit * (1 - 0x1p-50), unit = tolerance_.unit;
    uint16_t suspects[kRun / 4 + 1];
    int found = 0;
    Doubles sum{}, squares{}, largest = largest_;
    for (int i = 0; i < count; i += 4) {
      const Doubles measure = magnitude(load<Doubles>(measures + i));
      const Doubles error = measure < safe ? load<Doubles>(errors + i) : Doubles{};
      const Doubles scaled = error * unit;
      sum += scaled, squares += scaled * scaled;
      largest = max(magnitude(error), largest);
      const int flags = not_below(measure, safe);
      suspects[found] = uint16_t(i << 4 | flags);
      found += flags != 0;
    }
    sum_ += sum, squares_ += squares, largest_ = largest;
    for (int k = 0; k < found; ++k)
      for (int flags = suspects[k] & 15; flags; flags &= flags - 1) {
        const int i = (suspects[k] >> 4) + __builtin_ctz(flags);
        if (i >= count) continue;
        if (misses(values[i], decoded[i]))
          measures[i] = errors[i] = fix(i, words.high[i], values[i], decoded[i]);
        const double scaled = errors[i] * unit;
        findings_.sum += scaled, findings_.squares += scaled * scaled;
        findings_.max_error = std::max(findings_.max_error, std::fabs(errors[i]));
      }
    if (tolerance_.relative)
      for (int i = 0; i < count; i += 4)
        largest_share_ = max(magnitude(load<Doubles>(measures + i)), largest_share_);
    if (tolerance_.relative || tolerance_.unclamped) weigh_moved(values, errors, count);
  }

  Findings finish() {
    findings_.squares += total(squares_), findings_.sum += total(sum_);
    findings_.moved = total(moved_), findings_.magnitudes = total(magnitudes_);
    findings_.max_error =
        std::max({findings_.max_error, largest_[0], largest_[1], largest_[2], largest_[3]});
    findings_.max_share =
        std::max({largest_share_[0], largest_share_[1], largest_share_[2], largest_share_[3]});
    return std::move(findings_);
  }

 private:
  static INLINE Bits whole_distance(Bits a, Bits b) {
    return Bits(Number::key(a) > Number::key(b) ? a - b : b - a);
  }

  // Rounded, but monotonic: what comes out below a limit is below it.
  static INLINE double error_of(Bits value, Bits decoded) {
    if constexpr (Number::kFloat || sizeof(Bits) < 8)
      return Number::widen(decoded) - Number::widen(value);
    const double distance = double(whole_distance(value, decoded));
    return Number::key(decoded) < Number::key(value) ? -distance : distance;
  }

  void weigh_moved(const Bits* __restrict values, const double* __restrict errors, int count) {
    alignas(32) double sizes[kRun + 4];
    const double unit = tolerance_.unit;
    for (int i = 0; i < count; ++i) sizes[i] = std::fabs(Number::widen(values[i])) * unit;
    store(sizes + count, Doubles{});
    Doubles moved{}, magnitudes{};
    for (int i = 0; i < count; i += 4) {
      const auto changed = load<Doubles>(errors + i) != 0;
      moved += changed ? Doubles{} + 1 : Doubles{};
      magnitudes += changed ? load<Doubles>(sizes + i) : Doubles{};
    }
    moved_ += moved, magnitudes_ += magnitudes;
  }

  // Exact, or for a relative limit, on the safe side.
  bool misses(Bits value, Bits decoded) const {
    if constexpr (!Number::kFloat) return whole_distance(value, decoded) > tolerance_.whole;
    const double a = Number::widen(value), b = -Number::widen(decoded), sum = a + b;
    if (tolerance_.relative) return !(std::fabs(sum / a) <= tolerance_.limit * (1 - 0x1p-50));
    if (std::fabs(sum) != tolerance_.limit) return !(std::fabs(sum) < tolerance_.limit);
    const double lost = std::fabs(a) >= std::fabs(b) ? b - (sum - a) : a - (sum - b);
    return lost != 0 && (lost > 0) == (sum > 0);
  }

  // A value may move only if its point on the coarsest grid meets the bound and stays put in later
  // rounds. A nested grid may also take it elsewhere on its own side of that point, within the
  // point's cell: any two such values are within the bound of each other.
  void patch_unstable(WordRun<const int32_t> words, const Bits* values, int count, Bits* decoded) {
    Bits points[kRun];
    int32_t coarse_high[kRun], coarse_low[kRun], unstable[kRun], doubtful[kRun], any_doubtful = 0;
    const bool nested = tolerance_.nested, two_words = tolerance_.unclamped->low_bits;
    if (nested) {
      later_->encode(values, count, {coarse_high, two_words ? coarse_low : nullptr, nullptr});
      words = {coarse_high, two_words ? coarse_low : nullptr, nullptr};
    }
    auto note_other_cells = [&](const Bits* others) {
      int32_t high[kRun], low[kRun];
      later_->encode(others, count, {high, two_words ? low : nullptr, nullptr});
      for (int i = 0; i < count; ++i) unstable[i] |= high[i] ^ words.high[i];
      if (two_words)
        for (int i = 0; i < count; ++i) unstable[i] |= low[i] ^ words.low[i];
    };
    std::fill_n(unstable, count, 0);
    later_->decode(words, count, points);
    note_other_cells(points);
    if (nested) {
      note_other_cells(decoded);
      for (int i = 0; i < count; ++i) {
        const double before = error_of(points[i], values[i]),
                     after = error_of(points[i], decoded[i]);
        unstable[i] |= (after > 0 && !(before > 0)) || (after < 0 && !(before < 0)) ||
                       misses(decoded[i], points[i]);
      }
    }
    const double limit = tolerance_.limit;
    for (int i = 0; i < count; ++i)
      any_doubtful |= doubtful[i] =
          (values[i] != decoded[i]) &
          ((unstable[i] != 0) | !(std::fabs(error_of(values[i], points[i])) < limit));
    for (int i = 0; any_doubtful && i < count; ++i)
      if (doubtful[i] && (unstable[i] || misses(values[i], points[i])))
        patch(i, values[i], decoded[i]), decoded[i] = values[i];
  }

  // Corrects or patches the cells that do not decode as the pin demands.
  void hold(const Pin pin, const int32_t* points, const Bits* __restrict values, int count,
            Bits* __restrict decoded) {
    const Bits wanted = Bits(pin.value);
    auto strays = [=](int i) {
      return covers<Number>(pin, values[i]) & (decoded[i] != wanted) & (decoded[i] != values[i]);
    };
    Bits any = 0;
    for (int i = 0; i < count; ++i) any |= Bits(strays(i));
    for (int i = 0; any && i < count; ++i) {
      if (!strays(i)) continue;
      const double amount = corrections_to(wanted, points[i]);
      // Only the clamp makes a value exact, so the correction must overshoot it.
      const double outwards = amount < 0 ? __builtin_floor(amount) : __builtin_ceil(amount);
      if (corrected(points[i], outwards) == wanted)
        correct(i, outwards);
      else
        patch(i, wanted, decoded[i]);
      decoded[i] = wanted;
    }
  }

  void locate() {
    int64_t tile = 0, inner = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const uint32_t index = uint32_t(at_[axis]), extent = uint32_t(tiles_.tile[axis]);
      tile = tile * tiles_.count[axis] + index / extent;
      inner = inner * extent + index % extent;
    }
    row_place_ = tile * tiles_.count[3] * tiles_.tile_cells() + inner * tiles_.tile[3];
  }

  int64_t place_of(int i) {
    if (row_place_ < 0) locate();
    const uint32_t x = uint32_t(at_[3]) + i, width = uint32_t(tiles_.tile[3]);
    return row_place_ + x / width * tiles_.tile_cells() + x % width;
  }

  void patch(int i, Bits value, Bits decoded) {
    if (value != decoded)
      findings_.patches.insert(findings_.patches.end(),
                               {place_of(i), std::make_signed_t<Bits>(value - decoded)});
  }

  void correct(int i, double amount) {
    findings_.corrections.push_back(place_of(i) << 8 | uint8_t(int(amount)));
  }

  double corrections_to(Bits value, int32_t point) const {
    return grid_.correction ? (converter_.exact_point(value) - point) / grid_.correction : 0;
  }

  // What a point decodes to with a correction; none if the format cannot list that amount.
  std::optional<Bits> corrected(int32_t point, double amount) const {
    if (amount == 0 || !(std::fabs(amount) <= 127)) return std::nullopt;
    const int32_t moved = point + int32_t(amount) * grid_.correction;
    Bits value;
    converter_.decode({&moved, nullptr, nullptr}, 1, &value);
    return value;
  }

  // Corrects the cell if the grid has corrections and one helps, else patches it; returns its
  // error.
  double fix(int i, int32_t point, Bits value, Bits decoded) {
    const double amount = __builtin_rint(corrections_to(value, point));
    if (const auto better = corrected(point, amount); better && !misses(value, *better)) {
      correct(i, amount);
      return error_of(value, *better);
    }
    patch(i, value, decoded);
    return 0;
  }

  const Grid& grid_;
  const Converter<Number> converter_;
  std::optional<Converter<Number>> later_;
  const Tolerance& tolerance_;
  const Tiling& tiles_;
  Findings findings_;
  Doubles sum_{}, squares_{}, largest_{}, largest_share_{}, moved_{}, magnitudes_{};
  Index at_;           // the current run's first cell
  int64_t row_place_;  // of its row's first cell, or -1 until a fix needs that
};

}  // namespace

std::optional<Extremes> find_extremes(char kind, int size, Cells<const void> values,
                                      Cells<const uint8_t> holes) {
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
      if (holes)
        scan(cells.row(b, z, y), [row = holes.row(b, z, y)](int64_t x) { return row[x] != 0; });
      else
        scan(cells.row(b, z, y), [](int64_t) { return false; });
    });
    // A key's key is its pattern.
    if (lowest <= highest)
      extremes = {Bits(Number::key(Bits(lowest))), Bits(Number::key(Bits(highest))), smallest, all};
  });
  return extremes;
}

Interior find_interior(char kind, int size, Cells<const void> values, Cells<const uint8_t> holes,
                       uint64_t lowest, uint64_t highest) {
  Interior interior{};
  with_number(kind, size, [&](auto number) {
    using Number = decltype(number);
    using Bits = typename Number::Bits;
    using Key = decltype(Number::key(0));
    const auto cells = typed<const Bits>(values);
    const Key bottom = Number::key(Bits(lowest)), top = Number::key(Bits(highest));
    Key least = top, greatest = bottom;
    auto scan = [&](const Bits* run, int count, auto hole) {
      // Counts as wide as the cells, but for bytes, keep the loop in one size of lane.
      using Count = std::conditional_t<sizeof(Key) == 1, int16_t, std::make_signed_t<Key>>;
      Key low = least, high = greatest;
      Count below = 0, above = 0;
      for (int i = 0; i < count; ++i) {
        const Key key = Number::key(run[i]), hidden = Key(-Key(hole(i)));
        const Key under = Key(-Key(key <= bottom)), over = Key(-Key(key >= top));
        const Key out = hidden | under | over;
        low = std::min(low, Key((key & ~out) | (top & out)));
        high = std::max(high, Key((key & ~out) | (bottom & out)));
        below += Count(under & ~hidden & 1), above += Count(over & ~hidden & 1);
      }
      least = low, greatest = high, interior.below += below, interior.above += above;
    };
    each_run(values.shape, [&](int64_t b, int64_t z, int64_t y, int64_t x, int count) {
      const Bits* run = cells.row(b, z, y) + x;
      if (holes)
        scan(run, count, [row = holes.row(b, z, y) + x](int i) { return row[i] != 0; });
      else
        scan(run, count, [](int) { return false; });
    });
    if (least < top)
      interior.ends = {{Bits(Number::key(Bits(least))), Bits(Number::key(Bits(greatest)))}};
  });
  return interior;
}

void quantise(const Grid& grid, const Rounding& rounding, Cells<const void> values,
              Words<int32_t> words) {
  const DefaultRounding float_mode;
  with_number(grid.kind, grid.size, [&](auto number) {
    using Number = decltype(number);
    const Converter<Number> converter(grid);
    const auto cells = typed<const typename Number::Bits>(values);
    each_run(values.shape, [&](int64_t b, int64_t z, int64_t y, int64_t x, int count) {
      const typename Number::Bits* __restrict run = cells.row(b, z, y) + x;
      const WordRun<int32_t> out = row_of(words, b, z, y) + x;
      converter.encode(run, count, out, rounding.up, rounding.nest);
      for (const auto& pinned : rounding.pinned) {
        const auto [pin, point] = pinned;
        if (!may_cover<Number>(pin, run, count)) continue;
        int32_t* __restrict points = out.high;
        for (int i = 0; i < count; ++i) points[i] = covers<Number>(pin, run[i]) ? point : points[i];
      }
    });
  });
}

void reconstruct(const Grid& grid, Words<const int32_t> words, Cells<const int8_t> corrections,
                 Cells<const uint8_t> classes, const std::vector<uint64_t>& palette,
                 Cells<void> out) {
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
        if (palette.size() == 1)
          for (int i = 0; i < count; ++i) values[i] = kinds[i] ? only : values[i];
        else
          for (int i = 0; i < count; ++i) values[i] = kinds[i] ? special[kinds[i]] : values[i];
      }
      if (out.stride[3] != 1)
        for (int i = 0; i < count; ++i) target[i * out.stride[3]] = values[i];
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
      checker.check_run(row_of(words, b, z, y) + x, cells.row(b, z, y) + x,
                        holes ? holes.row(b, z, y) + x : nullptr,
                        {start[0] + b, start[1] + z, start[2] + y, start[3] + x}, count);
    });
    findings = checker.finish();
  });
  return findings;
}

}  // namespace BOUNDPACK_ISA
