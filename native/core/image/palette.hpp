// The palette layer, which holds text and other flat graphics over the fitted colours.
//
// Each pixel has an entry: 0 to show the fit, or a colour of the palette from 1 on. They are coded
// by mixing what contexts of up to 48 neighbours have seen, so a glyph costs little when it recurs.
#pragma once

#include "base/cells.hpp"
#include "image/stream.hpp"

namespace bpk::image {

// Entries have the shape (1, rows, columns, 1). None is above `colors`.
Bytes encode_entries(Cells<const uint8_t> entries, int colors);
// Those that the part shows. It is absent if the tile has none.
Array<uint8_t> decode_entries(const Stream& stream, const TilePart& part);

// Channel 0, 1 or 2 of an entry other than 0.
inline uint8_t palette_level(const Stream& stream, int entry, int channel) {
  const int channels = stream.model.architecture.channels;
  return stream.palette.data[(entry - 1) * channels + std::min(channel, channels - 1)];
}

}  // namespace bpk::image
