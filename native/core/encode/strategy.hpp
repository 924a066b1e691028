// Decides which plans a part tries for its goal, and in which order.
#pragma once

#include "encode/assembly.hpp"

namespace bpk {

// A bound of 0 is lossless.
struct Goal {
  bpk_mode measure = BPK_ABS_ERROR;  // or BPK_POINTWISE_ERROR or BPK_RMSE
  double bound = 0;
  bool pinned = true;  // whether zeros and lone extremes stay, which a size may leave no room for
};

// Encodes the assembler's part. It marks further special cells in the statistics.
EncodedPart encode_to_goal(const Assembler& assembler, const Goal& goal,
                           const BlockLimit& block_limit, bool rewritable);

}  // namespace bpk
