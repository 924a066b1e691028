// Places a lattice where its mean error is zero and it costs least.
//
// Skewed values sit to one side of their cells. A step under twice the bound leaves slack, so that
// the points can lie off their cells' centres. The search runs on a sample, in whole units: for
// each step, it weighs every place of the cells' edges, and finds the offset of the points that
// suits it.
#pragma once

#include "encode/pins.hpp"
#include "encode/plan.hpp"
#include "encode/source_grid.hpp"

namespace bpk {

// One whose mean error on the sample is at most `bias`, and that holds the pins' anchor.
std::optional<Plan> placed_lattice(const PartStatistics& statistics, const Pins& pins,
                                   const MaybeSource& source, const Pairs& sample, double bound,
                                   double bias);

}  // namespace bpk
