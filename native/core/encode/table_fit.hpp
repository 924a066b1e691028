// Fits a layer's tables to the symbols counted in it.
#pragma once

#include "format/tables.hpp"

namespace bpk {

// A histogram has kSymbolStride counts for each context. Each counted symbol stands for `weight` in
// the layer.
Tables fit_tables(const Numbers& histogram, int64_t weight);

struct Entropy {
  double bits = 0;
  int kinds = 0;  // of symbols, which the tables must describe
};

Entropy entropy_of(const Numbers& histogram);

}  // namespace bpk
