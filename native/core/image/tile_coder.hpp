// Codes an image's tiles on the CPU.
#pragma once

#include "base/workers.hpp"
#include "image/kernels.hpp"
#include "image/stream.hpp"

namespace bpk::image {

struct EncodedTile {
  int coded = 0;
  std::vector<int32_t> counts;
  std::vector<uint16_t> words;
};

// The grids must have the form's sizes, and hold latents.
EncodedTile encode_tile(const Model& model, const TileForm& form, const Plane* grids,
                        Workers& workers);

// In both of these, `out` has the shape (1, rows, columns, channels), and gets the pixels from
// (top, left) on. A fourth channel gets 255, or from the second any alpha.
void decode_tile(const Model& model, const TileForm& form, const Tile& tile, int top, int left,
                 Cells<uint8_t> out, Workers& workers);
void decode_image(const Stream& stream, int top, int left, Cells<uint8_t> out,
                  int64_t max_work_bytes, Workers& workers, const Progress& progress);

}  // namespace bpk::image
