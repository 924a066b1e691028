// From values to a grid's points and back. It follows core/kernels/simd/converter.hpp operation for
// operation.

struct Point {
  int high, low, sign;
};

__device__ inline Point point_at(const Words& words, Word place) {
  return {words.high[place], words.low ? words.low[place] : 0,
          words.signs ? words.signs[place] : 0};
}

class Converter {
 public:
  __device__ explicit Converter(const Grid& grid)
      : grid_(grid),
        origin_(double(static_cast<long long>(grid.origin))),
        step_(double(grid.step)),
        phase_(origin_ - grid.first_point * step_),
        inverse_(1 / step_) {}
  // For a copy of another's grid.
  __device__ Converter(const Grid& grid, const Converter& other)
      : grid_(grid),
        origin_(other.origin_),
        step_(other.step_),
        phase_(other.phase_),
        inverse_(other.inverse_) {}

  __device__ double exact_point(Bits value) const {
    return (in_units(widen(value)) - origin_) / step_;
  }

  __device__ Bits decode(Point point) const {
    const int narrow_point = lesser(greater(point.high, 0), int(lesser(grid_.last, 0x7fffffffull)));
    const Long number =
        grid_.low_bits
            ? lesser((Long(Word(point.high)) << grid_.low_bits) + Word(point.low), grid_.last)
            : narrow_point;
    Bits bits;
    if (grid_.linear) {
      const double exact = grid_.low_bits ? double(static_cast<long long>(number)) : narrow_point;
      bits = clamped(exact * (step_ * grid_.unit) + origin_ * grid_.unit);
    } else {
      bits = Bits(grid_.origin + grid_.step * number);
      bits = clamped_pattern(kFloat && point.sign & 1 ? bits ^ Bits(~kMagnitude) : bits);
    }
    for (int pair = 0; pair < grid_.substitute_count; ++pair)
      if (bits == Bits(grid_.substitutes[2 * pair])) bits = Bits(grid_.substitutes[2 * pair + 1]);
    return bits;
  }

  __device__ Point encode(Bits value, double up = 0.5, int nest = 1) const {
    Long number;
    if (grid_.linear) {
      const double point = linear_point(value, up, nest);
      if (!grid_.low_bits) return {int(point), 0, 0};
      number = Long(point);
    } else {
      number = pattern_point(value, up);
    }
    const Long high = number >> grid_.low_bits;
    return {int(high), int(number - (high << grid_.low_bits)), kFloat && value > kMagnitude};
  }

 private:
  __device__ double in_units(double value) const {
    return value * grid_.up_first * grid_.up_second;
  }

  __device__ Bits clamped_pattern(Bits bits) const {
    const Bits lowest = Bits(grid_.lowest), highest = Bits(grid_.highest);
    return key_of(bits) < key_of(lowest) ? lowest : key_of(bits) > key_of(highest) ? highest : bits;
  }

  __device__ Bits clamped(double value) const {
    if constexpr (kFloat && SIZE >= 4) return clamped_pattern(narrow(value));
    return narrow(lesser(widen(Bits(grid_.highest)), greater(value, widen(Bits(grid_.lowest)))));
  }

  __device__ double linear_point(Bits value, double up, int nest) const {
    const double place = SIZE < 8 ? (widen(value) - phase_ * grid_.unit) * in_units(inverse_)
                                  : (in_units(widen(value)) - phase_) * inverse_;
    double point = nest == 1 && up == 0.5 ? rint(place) : floor(place + up);
    if (nest > 1) {
      const double centre = rint(place / nest) * nest, reach = (nest - 1) / 2;
      point = lesser(greater(point, centre - reach), centre + reach);
    }
    return lesser(greater(point - grid_.first_point, 0.0), double(grid_.last));
  }

  __device__ Long pattern_point(Bits value, double up) const {
    const Long step = grid_.step;
    const Long lead = up == 0.5 ? step / 2 : lesser(Long(up * double(step)), step - 1);
    const Long above =
        kFloat ? (value & kMagnitude) - grid_.origin + (value > kMagnitude ? step - 1 - lead : lead)
               : Long(key_of(value)) - grid_.origin + lead;
    return lesser(step == 1 ? above : above / step, grid_.last);
  }

  const Grid& grid_;
  const double origin_, step_, phase_, inverse_;
};

__device__ inline bool covers(const Pin& pin, Bits value) {
  return key_of(value) >= key_of(Bits(pin.lowest)) && key_of(value) <= key_of(Bits(pin.highest));
}

// Most grids are. Told so, the compiler drops half of the work on each cell.
__device__ inline bool is_plain(const Grid& grid) {
  return grid.linear && !grid.low_bits && !grid.substitute_count;
}

template <bool kPlain>
__device__ Grid known_as(Grid grid) {
  if (kPlain) grid.linear = true, grid.low_bits = grid.substitute_count = 0;
  return grid;
}
