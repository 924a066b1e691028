// A chunk that is written again. The cells that still hold decoded values have used up their error.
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
void plan_revision(ByteSpan previous, const Input& chunk, WriteOptions& options, Workers& workers);

}  // namespace bpk
