// An image's alpha, which is a lossless array stream within it, or else entries.
#pragma once

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "format/budget.hpp"
#include "image/stream.hpp"

namespace bpk::image {

// Of an array stream's header alone.
void check_alpha(ByteSpan alpha, Size image);

// `out` has the shape (1, rows, columns, 1) of the crop. Only the blocks or tiles in that are
// decoded.
void decode_alpha(const Stream& stream, Crop crop, Cells<uint8_t> out, Budget budget,
                  Workers& workers);

}  // namespace bpk::image
