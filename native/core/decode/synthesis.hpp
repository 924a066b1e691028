// The inverse of the integer CDF 9/7 transform. Its result is made a piece at a time, so that the
// caller can use each while it is in the cache.
#pragma once

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "format/pyramid.hpp"

namespace bpk {

class Synthesis {
 public:
  // Of one level. `halves` are in the order of its parities, and cover `window` of the low band
  // as far as they reach. They are overwritten.
  Synthesis(const Pyramid& pyramid, size_t level, const Box& window,
            std::vector<Array<int32_t>> halves, Workers& workers);
  // Of a pyramid. `bands` hold restored coefficients, cover pyramid.band_windows(box), and are
  // overwritten.
  static Synthesis of(const Pyramid& pyramid, std::vector<Array<int32_t>> bands, const Box& box,
                      Workers& workers);

  // Writes any piece of the box to `out`, which has its shape. Any thread may call it.
  void merge(const Box& piece, Cells<int32_t> out) const;
  // The same, shared out.
  void merge(const Box& box, Cells<int32_t> out, Workers& workers) const;

 private:
  AxisSet axes_;
  bool is_linear_;
  Box window_;
  Array<int32_t> halves_[8];  // by parity
};

}  // namespace bpk
