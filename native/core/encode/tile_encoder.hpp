// Encodes one component of a tile: as one part, or as a part with overlays.
#pragma once

#include "encode/part_encoder.hpp"

namespace bpk {

// From part `number` on, as many parts as the header has for it. With `revises`, the options'
// revision is used, and otherwise their map of bounds, if they have one.
std::vector<EncodedPart> encode_tile(const WriteOptions& options, bool revises, int64_t number,
                                     const Input& tile, Goal goal, Workers& workers,
                                     const Progress& progress);

// How many overlays the options' map needs, in tiles of this shape.
int overlays_for(const WriteOptions& options, const Shape& part_shape);

// A short axis whose slices, such as the components of a vector, code smaller as parts of their
// own.
std::optional<size_t> axis_to_part(const WriteOptions& options, const Input& tile, const Goal& goal,
                                   Workers& workers);

}  // namespace bpk
