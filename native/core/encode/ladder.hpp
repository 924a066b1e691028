// A lattice with uneven steps, whose values are listed: for a bound that grows with the value from
// a floor, and for cells that must end at thresholds.
#pragma once

#include "encode/assembly.hpp"
#include "encode/goal.hpp"

namespace bpk {

// For a bound on each value. None if it would take too many rungs, or stays biased.
Attempt encode_on_ladder(const Assembler& assembler, const PartCells& cells, const Goal& goal);

}  // namespace bpk
