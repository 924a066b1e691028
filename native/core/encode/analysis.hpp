// The forward integer CDF 9/7 transform.
#pragma once

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "format/pyramid.hpp"

namespace bpk {

// The pyramid's bands. `values` is not changed, but let go after the first level.
std::vector<Array<int32_t>> analyse(const Pyramid& pyramid, Array<int32_t> values,
                                    Workers& workers);

}  // namespace bpk
