// A chunk may hold decoded values, its own or another's. Those have used up their error.
#pragma once

#include "encode/assembly.hpp"
#include "encode/options.hpp"

namespace bpk {

// The old stream's parts that can stay as they are, under one rewritable overlay.
struct Revision {
  Shape part_shape;
  int overlays;                    // among the parts that stay
  std::vector<EncodedPart> parts;  // in their order; they are still to be framed
  Bytes staying;                   // for each cell and component: whether those give its value
  bool needs_overlay;
  // Whether to try the options' map too, which keeps the same cells exact in a new coding.
  bool has_rival;
};

// Changes rewritable options to those of the smallest coding that adds no error to those cells.
// Without `previous`, which is empty for a new chunk, later writes will not see this one either.
void plan_revision(std::optional<ByteSpan> previous, const Input& chunk, WriteOptions& options,
                   Workers& workers);

}  // namespace bpk
