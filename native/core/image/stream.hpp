// A fitted image's bytes, and what they say.
#pragma once

#include "image/model.hpp"

namespace bpk::image {

constexpr uint8_t kImageMagic[] = {0x89, 'B', 'P', 'I'};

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

// It points into the bytes that it was made from, all of which it has checked but the lanes' words
// and the profile.
class Stream {
 public:
  explicit Stream(ByteSpan bytes);

  int64_t tiles() const { return int64_t(tiles_.size()); }
  int tiles_across() const { return (size.width - 1) / form.size.width + 1; }
  Tile tile(int64_t number) const;
  // The ICC profile, which is empty if there is none.
  Bytes profile() const;

  Size size;
  TileForm form;
  Model model;
  double psnr;
  int64_t model_bytes;     // all but the profile and the tiles
  int64_t word_count = 0;  // of all lanes

 private:
  ByteSpan packed_profile_;
  std::vector<ByteSpan> tiles_;  // read again when wanted, since a lane's length may take one bit
};

}  // namespace bpk::image
