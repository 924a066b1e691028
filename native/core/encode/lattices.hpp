// The lattices to try under a bound, the cheapest first, until one has no bias.
#pragma once

#include <functional>

#include "encode/pins.hpp"
#include "encode/plan.hpp"
#include "encode/source_grid.hpp"

namespace bpk {

// Each call works out the next, until there is none. It refers to the statistics and the pins.
using Lattices = std::function<std::optional<Plan>()>;

// With the widest step, and points in the middle of their cells.
std::optional<Plan> plain_lattice(const PartStatistics& statistics, const Pins& pins,
                                  const MaybeSource& source, double bound);

Lattices absolute_lattices(const PartStatistics& statistics, const Pins& pins,
                           const MaybeSource& source, double bound);
// On floats' bit patterns.
Lattices relative_lattices(const PartStatistics& statistics, double share);

}  // namespace bpk
