// A sum of doubles that is rounded once, and so does not depend on their order.
#pragma once

#include <vector>

#include "encode/exact.hpp"

namespace bpk {

// The terms must be finite.
inline double exact_sum(const std::vector<double>& terms) {
  if (terms.size() == 1) return terms[0];
  Exact sum;
  for (double term : terms) sum = sum + term;
  return sum.to_double();
}

}  // namespace bpk
