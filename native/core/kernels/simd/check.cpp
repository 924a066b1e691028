// Compares values with what they decode to, sums the errors, and lists the fixes.
#include <utility>

#include "base/workers.hpp"
#include "converter.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

template <class Number>
class Checker {
  using Bits = typename Number::Bits;

 public:
  Checker(const Grid& grid, const Tolerance& tolerance, const Tiling& tiles, const Index& start,
          const Index& shape)
      : grid_(grid),
        converter_(grid),
        tolerance_(tolerance),
        tiles_(tiles),
        start_(start),
        shape_(shape) {
    if (tolerance.unclamped) later_.emplace(*tolerance.unclamped);
  }

  // Runs must come in C order.
  void check_run(WordRun<const int32_t> words, const Bits* __restrict values,
                 const uint8_t* __restrict holes, int count) {
    Bits decoded[kRun];
    alignas(32) double error_memory[kRun + 8], share_memory[kRun + 8];
    // A cell's lane goes by its place, so that no sum depends on where the runs are cut.
    const int lead = int(stop_ % 4);
    double *const errors = error_memory + lead, *const shares = share_memory + lead;
    store(error_memory, Doubles{}), store(share_memory, Doubles{});
    converter_.decode(words, count, decoded);
    if (holes)
      for (int i = 0; i < count; ++i) decoded[i] = holes[i] ? values[i] : decoded[i];
    first_ = std::exchange(stop_, stop_ + count);
    if (tolerance_.limit == 0) {
      if (std::memcmp(values, decoded, count * sizeof(Bits)))
        for (int i = 0; i < count; ++i) patch(i, values[i], decoded[i]);
      return;
    }
    if (tolerance_.unclamped) patch_unstable(words, values, count, decoded);
    for (const Pin& pin : tolerance_.pins)
      if (may_cover<Number>(pin, values, count)) hold(pin, words.high, values, count, decoded);
    if (!tolerance_.thresholds.empty()) hold_sides(words.high, values, count, decoded);
    if (holes)  // which may be NaN
      for (int i = 0; i < count; ++i) {
        const double error = error_of(values[i], decoded[i]);
        errors[i] = values[i] == decoded[i] ? 0 : error;
      }
    else
      for (int i = 0; i < count; ++i) errors[i] = error_of(values[i], decoded[i]);
    double* const measures = tolerance_.relative ? shares : errors;
    if (tolerance_.relative)
      for (int i = 0; i < count; ++i)
        shares[i] = errors[i] == 0 ? 0 : errors[i] / std::fabs(Number::widen(values[i]));
    store(errors + count, Doubles{}), store(measures + count, Doubles{});

    // Suspects are listed first, since a branch for each would often be mispredicted. They count
    // in the sums once they are settled.
    const double safe = tolerance_.limit * (1 - 0x1p-50), unit = tolerance_.unit;
    uint16_t suspects[kRun / 4 + 2];
    int found = 0;
    Doubles sum = sum_, squares = squares_, largest = largest_;
    for (int i = -lead; i < count; i += 4) {
      const Doubles measure = magnitude(load<Doubles>(measures + i));
      const Doubles error = measure < safe ? load<Doubles>(errors + i) : Doubles{};
      const Doubles scaled = error * unit;
      sum += scaled, squares += scaled * scaled;
      largest = max(magnitude(error), largest);
      const int flags = not_below(measure, safe);
      suspects[found] = uint16_t((i + lead) << 4 | flags);
      found += flags != 0;
    }
    sum_ = sum, squares_ = squares, largest_ = largest;
    for (int k = 0; k < found; ++k)
      for (int flags = suspects[k] & 15; flags; flags &= flags - 1) {
        const int i = (suspects[k] >> 4) + __builtin_ctz(flags) - lead;
        if (i < 0 || i >= count) continue;
        if (misses(values[i], decoded[i]))
          measures[i] = errors[i] =
              error_of(values[i], fix(i, words.high[i], values[i], decoded[i]));
        const double scaled = errors[i] * unit;
        findings_.sum += scaled, findings_.squares += scaled * scaled;
        findings_.max_error = std::max(findings_.max_error, std::fabs(errors[i]));
      }
    if (tolerance_.relative)
      for (int i = -lead; i < count; i += 4)
        largest_share_ = max(magnitude(load<Doubles>(measures + i)), largest_share_);
    if (tolerance_.relative || tolerance_.unclamped) weigh_moved(values, errors, lead, count);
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

  void weigh_moved(const Bits* __restrict values, const double* __restrict errors, int lead,
                   int count) {
    alignas(32) double size_memory[kRun + 8];
    double* const sizes = size_memory + lead;
    store(size_memory, Doubles{});
    const double unit = tolerance_.unit;
    for (int i = 0; i < count; ++i) sizes[i] = std::fabs(Number::widen(values[i])) * unit;
    store(sizes + count, Doubles{});
    Doubles moved = moved_, magnitudes = magnitudes_;
    for (int i = -lead; i < count; i += 4) {
      const auto changed = load<Doubles>(errors + i) != 0;
      moved += changed ? Doubles{} + 1 : Doubles{};
      magnitudes += changed ? load<Doubles>(sizes + i) : Doubles{};
    }
    moved_ = moved, magnitudes_ = magnitudes;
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
  NOINLINE void patch_unstable(WordRun<const int32_t> words, const Bits* values, int count,
                               Bits* decoded) {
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
  NOINLINE void hold(const Pin pin, const int32_t* points, const Bits* __restrict values, int count,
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

  static INLINE bool parts(Bits threshold, Bits a, Bits b) {
    return (Number::key(a) > Number::key(threshold)) != (Number::key(b) > Number::key(threshold));
  }

  bool crosses(Bits value, Bits decoded) const {
    for (const uint64_t threshold : tolerance_.thresholds)
      if (parts(Bits(threshold), value, decoded)) return true;
    return false;
  }

  NOINLINE void hold_sides(const int32_t* points, const Bits* __restrict values, int count,
                           Bits* __restrict decoded) {
    for (const uint64_t pattern : tolerance_.thresholds) {
      const Bits threshold = Bits(pattern);
      Bits any = 0;
      for (int i = 0; i < count; ++i) any |= Bits(parts(threshold, values[i], decoded[i]));
      for (int i = 0; any && i < count; ++i)
        if (parts(threshold, values[i], decoded[i]))
          decoded[i] = fix(i, points[i], values[i], decoded[i]);
    }
  }

  void locate(int64_t cell) {
    Index at;
    uint32_t rest = uint32_t(cell) / uint32_t(shape_[kX]);
    row_first_ = rest * shape_[kX], row_stop_ = row_first_ + shape_[kX];
    for (int axis : {kY, kZ})
      at[axis] = rest % uint32_t(shape_[axis]), rest /= uint32_t(shape_[axis]);
    at[kBatch] = rest;
    int64_t tile = 0, inner = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const uint32_t index = uint32_t(start_[axis] + at[axis]),
                     extent = uint32_t(tiles_.tile[axis]);
      tile = tile * tiles_.count[axis] + index / extent;
      inner = inner * extent + index % extent;
    }
    row_place_ = tile * tiles_.count[3] * tiles_.tile_cells() + inner * tiles_.tile[3];
  }

  int64_t place_of(int i) {
    const int64_t cell = first_ + i;
    if (cell < row_first_ || cell >= row_stop_) locate(cell);
    const uint32_t x = uint32_t(start_[kX] + cell - row_first_), width = uint32_t(tiles_.tile[3]);
    return row_place_ + x / width * tiles_.tile_cells() + x % width;
  }

  NOINLINE void patch(int i, Bits value, Bits decoded) {
    if (value != decoded)
      findings_.patches.insert(findings_.patches.end(),
                               {place_of(i), std::make_signed_t<Bits>(value - decoded)});
  }

  NOINLINE void correct(int i, double amount) {
    findings_.corrections.push_back(place_of(i) << 8 | uint8_t(int(amount)));
  }

  double corrections_to(Bits value, int32_t point) const {
    return grid_.correction ? (converter_.exact_point(value) - point) / grid_.correction : 0;
  }

  // What a point decodes to with a correction; none if the format cannot list that amount.
  std::optional<Bits> corrected(int32_t point, double amount) const {
    if (!grid_.correction || amount == 0 || !(std::fabs(amount) <= 127)) return std::nullopt;
    const int32_t moved = point + int32_t(amount) * grid_.correction;
    Bits value;
    converter_.decode({&moved, nullptr, nullptr}, 1, &value);
    return value;
  }

  // Corrects the cell if the grid has corrections and one helps, else patches it. Returns what it
  // then decodes to.
  NOINLINE Bits fix(int i, int32_t point, Bits value, Bits decoded) {
    const double distance = corrections_to(value, point), nearest = __builtin_rint(distance);
    // Beside thresholds the corrections are fine, and the least that will do costs least.
    const double one = distance < 0 ? -1 : 1,
                 amounts[] = {one, nearest, nearest + one, nearest - one};
    const bool plain = tolerance_.thresholds.empty();
    for (int n = plain; n < (plain ? 2 : 4); ++n)
      if (const auto better = corrected(point, amounts[n]);
          better && !misses(value, *better) && !crosses(value, *better))
        return correct(i, amounts[n]), *better;
    patch(i, value, decoded);
    return value;
  }

  const Grid& grid_;
  const Converter<Number> converter_;
  std::optional<Converter<Number>> later_;
  const Tolerance& tolerance_;
  const Tiling& tiles_;
  const Index start_, shape_;
  Findings findings_;
  Doubles sum_{}, squares_{}, largest_{}, largest_share_{}, moved_{}, magnitudes_{};
  // Cells of the window in C order: the current run's, and those of the row of the last fix.
  int64_t first_ = 0, stop_ = 0, row_first_ = 0, row_stop_ = 0;
  int64_t row_place_ = 0;
};

}  // namespace

Findings check(const Grid& grid, Words<const int32_t> words, Cells<const void> values,
               Cells<const uint8_t> holes, const Tolerance& tolerance, const Tiling& tiles,
               const Index& start) {
  const DefaultRounding rounding;
  Findings findings;
  const Index shape = values.shape;
  join_rows(values, words.high, words.low, words.signs, holes);
  with_number(grid.kind, grid.size, [&](auto number) {
    Checker<decltype(number)> checker(grid, tolerance, tiles, start, shape);
    const auto cells = typed<const typename decltype(number)::Bits>(values);
    each_run(values.shape, [&](int64_t b, int64_t z, int64_t y, int64_t x, int count) {
      checker.check_run(row_of(words, b, z, y) + x, cells.row(b, z, y) + x,
                        holes ? holes.row(b, z, y) + x : nullptr, count);
    });
    findings = checker.finish();
  });
  return findings;
}

}  // namespace bpk::BOUNDPACK_ISA
