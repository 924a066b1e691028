// A model of how long the CPU takes to read a box that lies anywhere in a part.
#pragma once

#include "encode/layout.hpp"

namespace bpk {

// What a box of these lengths spans on the four axes.
Index read_window(const AxisMap& axes, const Shape& lengths);

// In nanoseconds of some machine, with what any read costs. Only `coded_share` of the blocks are
// taken to have words.
double lattice_read_time(const Index& shape, const Index& block, const Index& window,
                         double coded_share);
double pyramid_read_time(const Pyramid& pyramid, const Index& window, double coded_share = 1);

}  // namespace bpk
