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

struct CodedEntries {
  int most = 0;  // that an entry may be; if 0, there are no tiles
  std::vector<ByteSpan> tiles;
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
  // Channel 0, 1 or 2 of an entry of the palette, from 1 on.
  uint8_t palette_level(int entry, int channel) const {
    const int channels = model.architecture.channels;
    return palette_.data[(entry - 1) * channels + std::min(channel, channels - 1)];
  }
  // The ICC profile, which is empty if there is none.
  Bytes profile() const;

  Size size;
  TileForm form;
  Model model;
  double psnr;
  ByteSpan alpha_array;  // at most one of these two holds the alpha
  CodedEntries alpha_entries, palette_entries;
  int64_t alpha_bytes = 0, palette_bytes = 0;  // 0 for a layer that is not there
  int64_t model_bytes;                         // of the networks and the header

 private:
  void read_layers(Reader& reader, int channels);

  ByteSpan packed_profile_, palette_;
  std::vector<ByteSpan> tiles_;  // read again when wanted, since a lane's length may take one bit
};

}  // namespace bpk::image
