// Samples a part, and searches the sample for the cheapest lattice without bias.
#pragma once

#include <optional>
#include <vector>

#include "cells.hpp"

namespace BOUNDPACK_ISA {

// Copies up to `count` cells that are no holes, spread evenly but in step with no period, and
// beside each the next one along x, or itself again. Returns how many.
int64_t draw_pairs(int size, Cells<const void> values, Cells<const uint8_t> holes, int64_t count,
                   void* cells, void* neighbours);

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

// `heights` and `neighbours` are pairs. Cells that are not `free` will have no error.
std::optional<Placement> place_lattice(const double* heights, const double* neighbours,
                                       const uint8_t* free, int64_t count, const Demands& demands);

}  // namespace BOUNDPACK_ISA
