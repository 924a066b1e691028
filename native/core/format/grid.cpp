#include "format/grid.hpp"

#include <algorithm>
#include <cmath>

namespace bpk {

bool Grid::is_exact() const {
  const auto within = [](int64_t it) { return -kExactLimit < it && it < kExactLimit; };
  if (!within(int64_t(origin)) || step >= uint64_t(kExactLimit) || last >= uint64_t(kExactLimit))
    return false;
  const int64_t width = capped_product(int64_t(last), int64_t(step));
  return within(width) && within(int64_t(origin) + width) && kMinExponent <= exponent &&
         exponent <= kMaxExponent;
}

void Grid::write(Writer& writer) const {
  writer.uint(2 * low_bits + linear), writer.uint(step), writer.uint(last), writer.uint(correction);
  if (linear)
    writer.integer(int64_t(origin)), writer.integer(exponent);
  else
    writer.uint(origin);
  writer.uint(substitutes.size());
  writer.fixed(lowest, size), writer.fixed(highest, size);
  for (const auto [from, to] : substitutes) writer.fixed(from, size), writer.fixed(to, size);
}

Grid Grid::read(Reader& reader, CellType type) {
  constexpr const char* kOutOfRange = "a grid is out of range";
  constexpr const char* kBadNumber = "the descriptor holds a number out of range";
  Grid grid{type};
  const int flags = int(reader.up_to(65));
  grid.low_bits = flags / 2, grid.linear = flags % 2;
  expect((grid.step = reader.uint()) > 0, kBadNumber);
  const uint64_t most = grid.low_bits ? UINT64_MAX >> (32 - grid.low_bits) : kMaxNarrow;
  expect((grid.last = reader.uint()) <= most, kBadNumber);
  grid.correction = int32_t(reader.up_to(kMaxNarrow));
  grid.origin = grid.linear ? uint64_t(reader.integer()) : reader.uint();
  const int64_t exponent = grid.linear ? reader.integer() : 0;
  grid.exponent = int(std::clamp<int64_t>(exponent, INT32_MIN, INT32_MAX));  // is_exact checks it
  grid.substitutes.resize(size_t(reader.up_to(kMaxSubstitutes)));
  grid.lowest = reader.fixed(type.size), grid.highest = reader.fixed(type.size);
  for (auto& [from, to] : grid.substitutes)
    from = reader.fixed(type.size), to = reader.fixed(type.size);
  expect(type.is_finite(grid.lowest) && type.is_finite(grid.highest) &&
             type.order(grid.lowest) <= type.order(grid.highest),
         "a grid has no range");
  if (!grid.linear) return grid;
  expect(grid.is_exact(), kOutOfRange);
  for (uint64_t end : {grid.lowest, grid.highest}) {
    if (type.is_float())
      expect(end != type.sign_bit(), "a grid ends at minus zero");
    else
      expect(std::abs(type.to_double(end)) < double(kExactLimit), kOutOfRange);
  }
  return grid;
}

}  // namespace bpk
