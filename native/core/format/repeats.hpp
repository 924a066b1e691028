// Which slices of a part are copies of others, so that only the distinct ones are coded.
#pragma once

#include "base/boxes.hpp"
#include "base/bytes.hpp"
#include "format/budget.hpp"

namespace bpk {

constexpr int64_t kMaxRepeatTable = 1 << 16;

// Along one axis. Slices come in runs of equal ones, and the runs recur with a period.
struct Repeat {
  int64_t run = 1, phase = 0;  // the first run lacks `phase` slices
  int64_t period = 1, distinct = 1;
  Numbers table{};  // if there are fewer distinct slices than the period: which each one is

  static Repeat none(int64_t length) { return {1, 0, length, length}; }
  bool is_none(int64_t length) const { return run == 1 && distinct == length; }
  // The coded slice that stands at this index.
  int64_t source_of(int64_t index) const {
    const uint32_t place = uint32_t(index + phase) / uint32_t(run) % uint32_t(period);
    return table.empty() ? place : table[place];
  }
};

// One for each axis, or none at all.
using Repeats = std::vector<Repeat>;

Shape distinct_shape(const Repeats& repeats);
void write_repeats(Writer& writer, const Repeats& repeats, const Shape& shape);
Repeats read_repeats(Reader& reader, Allowance& allowance, const Shape& shape);

}  // namespace bpk
