// The forward integer CDF 9/7 transform.
#pragma once

#include <functional>

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "format/pyramid.hpp"

namespace bpk {

// Makes values a few whole rows at a time, so that they stay in the cache. Any thread may call it.
struct PieceSource {
  std::function<Array<int32_t>(const Box& piece)> values_in;
  bool whole_planes = false;
  Device* device = nullptr;  // on which it makes them all at once
};

PieceSource pieces_of(Array<int32_t> values);

// The pyramid's bands. The source's values are not changed.
std::vector<Array<int32_t>> analyse(const Pyramid& pyramid, PieceSource source, Workers& workers);

}  // namespace bpk
