// Walks a window in runs that are short enough for buffers on the stack.
#pragma once

#include "base/cells.hpp"

namespace bpk::BOUNDPACK_ISA {

constexpr int kRun = 512;  // cells handled at a time

template <class Bits, class Void>
Cells<Bits> typed(Cells<Void> cells) {
  return {static_cast<Bits*>(cells.data), cells.shape, cells.stride};
}

// Calls visit(b, z, y, x, count) for short runs along x.
template <class Visit>
void each_run(const Index& shape, Visit visit) {
  each_row(shape, [&](int64_t b, int64_t z, int64_t y) {
    for (int64_t x = 0; x < shape[3]; x += kRun)
      visit(b, z, y, x, int(std::min<int64_t>(kRun, shape[3] - x)));
  });
}

}  // namespace bpk::BOUNDPACK_ISA
