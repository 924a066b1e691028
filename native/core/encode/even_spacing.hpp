// Recognises evenly spaced values, such as times and coordinates, and the formula that made them.
#pragma once

#include "encode/assembly.hpp"

namespace bpk {

// None unless nearly every cell comes out exactly, or within `bound` and without bias.
Attempt encode_as_progression(const Assembler& assembler, const PartCells& cells, double bound);

}  // namespace bpk
