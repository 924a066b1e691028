// The steps of the integer CDF 9/7 transform along z and y, in either direction.
#pragma once

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "format/pyramid.hpp"

namespace bpk {

// In place. A level's halves, indexed by parity, stand for the even and the odd places.
void lift_halves(const Array<int32_t> (&halves)[8], AxisSet axes, bool inverse, Workers& workers);

}  // namespace bpk
