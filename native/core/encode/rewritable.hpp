// The lattices of rewritable streams.
//
// The coarsest depends only on the bound and the type. Where that would change the total, finer
// ones nest in it. They keep its points, and take no value out of its half of a cell, so that
// however often a value is moved, it stays within half a coarse step of where it began.
#pragma once

#include "encode/lattices.hpp"

namespace bpk {

// Both ends, since one that stood apart may seem closer once its neighbours are rounded. Dry cells
// need none: zero is a point of every one of these lattices.
Pins rewritable_pins(const PartStatistics& statistics);

Exact coarsest_step(CellType type, double bound);
// Into how many steps the finest lattice cuts it.
int finest_nesting(CellType type);
// Of the lattices whose step is at least `least`; 0 if there is none. It holds their points.
double finest_nested_step(double coarsest, double least, CellType type);

std::optional<Grid> coarsest_grid(const PartStatistics& statistics, double bound);
// The grid as any later round might clamp it: to the type's own limits.
Grid unclamped(Grid grid, const std::vector<uint64_t>& kept, double bound);

Lattices nested_lattices(const PartStatistics& statistics, const Grid& coarsest,
                         const MaybeSource& source, double bound);

}  // namespace bpk
