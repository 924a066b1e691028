#include "format/progression.hpp"

#include "base/workers.hpp"

namespace bpk {
namespace {

double real_of(uint64_t pattern) {
  double value;
  std::memcpy(&value, &pattern, sizeof value);
  return value;
}

}  // namespace

uint64_t Progression::pattern(int32_t term, CellType type) const {
  if (!type.is_float()) return (start + uint64_t(int64_t(term)) * step) & type.all_bits();
  const double part = divides ? term / real_of(step) : term * real_of(step);
  return type.nearest_float((single ? float(part) : part) + real_of(start));
}

void Progression::fill(const Grid& grid, Cells<const int32_t> points, Cells<const uint8_t> special,
                       const Index& corner, Cells<void> out) const {
  const DefaultRounding rounding;
  const Progression own = *this;  // which no store can alias
  const CellType type = grid;
  const int32_t last = int32_t(grid.last);
  each_row(out.shape, [&](int64_t b, int64_t z, int64_t y) {
    const Index at{b, z, y, 0};
    int64_t base = first;
    for (int axis = 0; axis < 4; ++axis) base += (corner[axis] + at[axis]) * slopes[axis];
    const int32_t* row = points.row(b, z, y);
    const uint8_t* skipped = special.row(b, z, y);
    char* target = static_cast<char*>(out.window({at, at}, type.size).data);
    for (int64_t x = 0; x < out.shape[kX]; ++x, target += out.stride[kX] * type.size) {
      const auto term = int32_t(base + x * own.slopes[kX] + std::clamp(row[x], 0, last));
      if (!skipped || !skipped[x]) type.store(target, own.pattern(term, type));
    }
  });
}

void Progression::write(Writer& writer) const {
  writer.uint(divides + 2 * single), writer.fixed(start, 8), writer.fixed(step, 8);
  writer.integer(first);
  for (int64_t slope : slopes) writer.integer(slope);
}

Progression Progression::read(Reader& reader, CellType type) {
  const int64_t flags = reader.up_to(type.is_float() ? 3 : 0);
  Progression it{bool(flags & 1), bool(flags & 2), reader.fixed(8), reader.fixed(8)};
  expect(!type.is_float() ||
             (is_moderate(real_of(it.step)) && (!it.start || is_moderate(real_of(it.start)))),
         "a progression is out of range");
  const auto word = [&] {
    const int64_t number = reader.integer();
    expect(number == int32_t(number), "a progression is out of range");
    return int32_t(number);
  };
  it.first = word();
  for (int64_t& slope : it.slopes) slope = word();
  return it;
}

}  // namespace bpk
