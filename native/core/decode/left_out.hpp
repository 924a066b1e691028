// Which cells an overview's means leave out. Those that are missing count for nothing. Those that
// are set apart may be fills or data, so they show only in a block that has nothing to average.
#pragma once

#include <cmath>

#include "base/workers.hpp"
#include "format/part.hpp"

namespace bpk {

// Beside those of box_decoder.hpp.
constexpr uint8_t kApartMark = 4;

using Values = std::vector<double>;

inline bool is_among(const Values& values, double value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

// Of two values that are set apart, the one that a block shows. NaN is none.
inline double nearer_zero(double a, double b) {
  const double size = std::abs(a), other = std::abs(b);
  return size < other || (size == other && a < b) || b != b ? a : b;
}

// Those of the values that the type holds. Floats are rounded, as those to keep are.
Values held_by(CellType type, const Values& values);

// What a part sets apart. It is `coded` unless that is null.
Values values_apart(const Header& header, const CodedPart* coded);

struct LeftOut {
  Values missing, apart;

  // Marks cells that hold such a value, or are NaT or not finite. With `by_class`, only those that
  // have kClassMark can be set apart.
  void mark(CellType type, bool is_time, const void* cells, uint8_t* marks, int64_t count,
            bool by_class, Workers& workers) const;
};

}  // namespace bpk
