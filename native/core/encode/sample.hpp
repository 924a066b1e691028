// A few tiles that stand in for a part while plans compete.
#pragma once

#include "encode/part_cells.hpp"

namespace bpk {

// Whether the fine pattern of one plane is there again so many planes on.
bool resembles(const PartCells& cells, int64_t lag);
// Whether it is still there many planes on, as in a time series.
bool persists(const PartCells& cells);

// The tiles are stacked along the batch axis. Busy ones are likelier: they cost the bits. A small
// part is its own sample.
PartCells take_sample(const PartCells& cells, double bound, bool deep = false);

}  // namespace bpk
