// What the search for the cheapest lattice without bias takes and gives.
#pragma once

#include <cstdint>
#include <optional>

namespace bpk {

// Everything is counted in units, and lies within 2^40 of zero.
struct Demands {
  double lowest, highest;        // where the clamp is
  std::optional<double> anchor;  // a value that must decode to itself
  int64_t reach;                 // the largest error
  bool whole;                    // whether values lie on the units, and not between them
  double allowed;                // the largest summed error
};

// Cells start at `edge` plus a multiple of `step`. Their point lies `offset` further on.
struct Placement {
  int64_t cost, step, edge, offset;
};

}  // namespace bpk
