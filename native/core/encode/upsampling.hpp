// Recognises data that were interpolated linearly between knots 2, 4, 8 or more cells apart. A
// linear pyramid then has only the knots to code.
#pragma once

#include "encode/part_cells.hpp"
#include "encode/plan.hpp"

namespace bpk {

// None unless the data bend at such knots, and hardly between them.
std::optional<Plan> plan_for_upsampled(const PartStatistics& statistics, const Pins& pins,
                                       double bound);

Pyramid linear_pyramid(const Plan& plan, const PartCells& cells);

}  // namespace bpk
