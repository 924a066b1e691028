// The steps of the integer CDF 9/7 transform along z and y, and of linear interpolation, in either
// direction.
#pragma once

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "format/pyramid.hpp"

namespace bpk {

// In place. A level's halves, indexed by parity, stand for the even and the odd places.
void lift_halves(const Array<int32_t> (&halves)[8], AxisSet axes, bool inverse, Workers& workers);

// The same for a linear pyramid, and along x too.
void interpolate_halves(const Array<int32_t> (&halves)[8], AxisSet axes, bool inverse,
                        Workers& workers);

}  // namespace bpk
