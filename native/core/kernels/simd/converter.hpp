// Turns runs of values into a grid's points, and back.
#pragma once

#include "kernels/kernels.hpp"
#include "number.hpp"
#include "runs.hpp"

namespace bpk::BOUNDPACK_ISA {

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

// Whether the origin and every n * step are float32 values, so that their sum rounds just once.
inline bool fits_floats(const Grid& grid) {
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

  NOINLINE void decode(WordRun<const int32_t> words, int count, Bits* __restrict out) const {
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
  NOINLINE void encode(const Bits* __restrict values, int count, WordRun<int32_t> words,
                       double up = 0.5, int nest = 1) const {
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

}  // namespace bpk::BOUNDPACK_ISA
