#include "format/repeats.hpp"

namespace bpk {

Shape distinct_shape(const Repeats& repeats) {
  Shape shape;
  for (const Repeat& it : repeats) shape.push_back(it.distinct);
  return shape;
}

void write_repeats(Writer& writer, const Repeats& repeats, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const Repeat& it = repeats[axis];
    for (int64_t number : {it.run, it.phase, it.period, it.distinct}) writer.uint(number);
    Numbers jumps = it.table;
    for (size_t place = 1; place < jumps.size(); ++place) jumps[place] -= it.table[place - 1] + 1;
    writer.signed_numbers(std::move(jumps));
  }
}

Repeats read_repeats(Reader& reader, Allowance& allowance, const Shape& shape) {
  Repeats repeats(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    Repeat& it = repeats[axis];
    it.run = reader.between(1, shape[axis]), it.phase = reader.up_to(it.run - 1);
    it.period = reader.between(1, ceil_div(shape[axis] + it.phase, it.run));
    it.distinct = reader.between(1, it.period);
    if (it.distinct == it.period) continue;
    expect(it.period <= kMaxRepeatTable, "a table of repeats is too long");
    allowance.take(it.period, sizeof(int64_t));
    int64_t next = 0;
    for (int64_t& source : it.table = reader.signed_numbers(it.period, 18)) {
      source += next, next = source + 1;
      expect(source >= 0 && source < it.distinct, "a repeat names no slice");
    }
  }
  return repeats;
}

}  // namespace bpk
