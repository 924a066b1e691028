// A fitted image's bytes, and what they say.
#pragma once

#include "base/boxes.hpp"
#include "image/model.hpp"

namespace bpk::image {

constexpr uint8_t kImageMagic[] = {0x89, 'B', 'P', 'I'};
constexpr int kMaxColors = 255;  // of a palette

// A rectangle of pixels.
struct Crop {
  int top, left;
  Size size;
};

// What a crop shows of one tile. The boxes have the axes (1, rows, columns, 1).
struct TilePart {
  int64_t number;
  Size tile_size;  // cut to the image
  Box in_tile, in_crop;
};

// What all of an image's tiles share. Each grid is coded in strips that have their own lanes.
struct TileForm {
  Size size;
  int strip_rows, lanes;  // of a strip

  static TileForm read(Reader& reader, Size image);
  int strips() const { return (size.height + strip_rows - 1) / strip_rows; }
};

struct Tile {
  int coded;                    // a bit for each grid that is not all zeros
  std::vector<int32_t> counts;  // of each lane's words
  ByteSpan words;               // of 16 bits, at any alignment

  static Tile read(Reader& reader, const TileForm& form);
};

// It points into the bytes that it was made from, all of which it has checked but the lanes' words,
// the profile, the entries and the alpha's parts.
class Stream {
 public:
  explicit Stream(ByteSpan bytes);

  int64_t tiles() const { return int64_t(tiles_.size()); }
  Crop whole() const { return {0, 0, size}; }
  // How many a crop touches, down and across. It must lie in the image.
  Size tiles_of(Crop crop) const;
  // Of one of those, counted in C order.
  TilePart part(Crop crop, int64_t place) const;
  Tile tile(int64_t number) const;
  // Of the palette; and a tile's coded entries, which may be empty.
  int colors() const { return int(palette.size) / model.architecture.channels; }
  ByteSpan entries(int64_t number) const {
    return palette.size ? entries_[size_t(number)] : ByteSpan();
  }
  // The ICC profile, which is empty if there is none.
  Bytes profile() const;

  Size size;
  TileForm form;
  Model model;
  double psnr;
  ByteSpan alpha;             // empty if the image is opaque
  ByteSpan palette;           // colour after colour; empty if there is no such layer
  int64_t model_bytes;        // of the networks and the header
  int64_t palette_bytes = 0;  // of that whole layer

 private:
  ByteSpan packed_profile_;
  std::vector<ByteSpan> entries_;
  std::vector<ByteSpan> tiles_;  // read again when wanted, since a lane's length may take one bit
};

}  // namespace bpk::image
