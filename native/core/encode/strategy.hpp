// Decides which plans a part tries for its goal, and in which order.
#pragma once

#include "encode/assembly.hpp"
#include "encode/goal.hpp"
#include "encode/options.hpp"

namespace bpk {

// Encodes the assembler's part. It marks further special cells in the statistics.
EncodedPart encode_to_goal(const Assembler& assembler, const Goal& goal,
                           const BlockLimit& block_limit, const PyramidLimit& pyramid_limit,
                           const WriteOptions& options);

}  // namespace bpk
