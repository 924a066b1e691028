// The fine lattice that a store's chunk is decoded to, by which a later write knows such values.
//
// Its unit depends only on the bound, and has a prime factor that no instrument or packing has.
// Later releases must recognise it too.
#pragma once

#include "encode/pins.hpp"
#include "encode/source_grid.hpp"

namespace bpk {

// Between 1/256 and 1/128 of the bound; 0 if that is too near the ends of the doubles.
double watermark_unit(double bound);
// The least step at which a lattice stands out from the type's own values of this magnitude.
double telling_step(double magnitude, CellType type);
// The unit, doubled until it is telling; 0 if that leaves too few points within the bound.
double unit_at(double magnitude, CellType type, double unit);
// Whether a value is a multiple of the step, as the type rounds it.
bool is_multiple(double value, double step, CellType type);

// Draws the clamps in to the watermark, except at an end that is pinned or that many cells share.
void clamp_to_watermark(PartStatistics& statistics, const Pins& pins);
// How far a value may lie from its point, which the type rounds.
Exact watermarked_reach(const PartStatistics& statistics, const Exact& bound);
// The coarsest multiple of the unit that nearly all of a part's sample lies on.
MaybeSource watermarked_grid(const PartStatistics& statistics, double unit);

}  // namespace bpk
