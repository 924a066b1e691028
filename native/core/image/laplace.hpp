// Laplace distributions as rANS tables, built with integers alone.
#pragma once

#include <cstdint>
#include <vector>

namespace bpk::image {

constexpr int kBits = 15, kSlots = 1 << kBits;
constexpr int kScales = 64, kFractions = 17;

// A row has the end of each rank's slots. Its last entry, kSlots, is the escape's.
struct LaplaceTables {
  std::vector<int32_t> starts;  // of the rows, by scale and then fraction; and where the last ends
  std::vector<int32_t> ends;
};

const LaplaceTables& laplace_tables();

}  // namespace bpk::image
