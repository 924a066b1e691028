// Makes the overviews that a stream stores: each tile's block means, as fine as its room allows.
#pragma once

#include "encode/assembly.hpp"
#include "encode/input.hpp"
#include "encode/options.hpp"

namespace bpk {

// Overviews add at most one part in so many to a stream.
constexpr int64_t kOverviewShare = 20;

// The last two along which a tile holds a whole block, so that a plane of a volume has one too.
uint64_t choose_overview_axes(const Shape& part_shape);

// One for each component of the tile whose `parts` start with part `number`. They are empty if the
// room allows no fair picture, or if the stream is one tile whose low bands serve as well.
std::vector<EncodedPart> encode_overviews(const WriteOptions& options, int64_t number,
                                          const Input& tile, const std::vector<EncodedPart>& parts,
                                          Workers& workers, const Progress& progress);

}  // namespace bpk
