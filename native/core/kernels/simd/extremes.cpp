// The ends of a part's range, and the values next to them.
#include <limits>

#include "kernels/kernels.hpp"
#include "number.hpp"
#include "runs.hpp"

namespace bpk::BOUNDPACK_ISA {

std::optional<Extremes> find_extremes(char kind, int size, Cells<const void> values,
                                      Cells<const uint8_t> holes) {
  std::optional<Extremes> extremes;
  join_rows(values, holes);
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
  join_rows(values, holes);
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

}  // namespace bpk::BOUNDPACK_ISA
