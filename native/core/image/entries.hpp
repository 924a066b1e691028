// Codes a byte for each pixel of a tile: entries of the palette, or levels of alpha.
//
// It mixes what contexts of up to 48 neighbours have seen, so a glyph costs little when it recurs.
#pragma once

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "image/stream.hpp"

namespace bpk::image {

// Entries have the shape (1, rows, columns, 1). None is above `most`.
Bytes encode_entries(Cells<const uint8_t> entries, int most);
// Those that the part shows. They are absent if the tile has only zeros.
Array<uint8_t> decode_entries(const CodedEntries& coded, const TilePart& part);
// For the whole crop, whose shape `out` has.
void decode_entries(const Stream& stream, const CodedEntries& coded, Crop crop, Cells<uint8_t> out,
                    Workers& workers);

}  // namespace bpk::image
