#include "image/stream.hpp"

#include <algorithm>
#include <cmath>

#include "program/inflate.hpp"

namespace bpk::image {
namespace {

constexpr int kMaxPixels = 1 << 26, kMaxSide = 65535;
constexpr int kMinTile = 32, kMaxTile = 2048, kMaxStrip = 256;
constexpr int kLengthBits = 26, kMaxProfileBytes = 1 << 22;

uint32_t adler32(const Bytes& bytes) {
  uint32_t low = 1, high = 0;
  for (uint8_t byte : bytes) low = (low + byte) % 65521, high = (high + low) % 65521;
  return high << 16 | low;
}

}  // namespace

TileForm TileForm::read(Reader& reader, Size image) {
  const auto side = [&](int whole) {
    return int(reader.between(std::min(whole, kMinTile), std::min(whole, kMaxTile)));
  };
  TileForm form;
  form.size = {side(image.height), side(image.width)};
  form.strip_rows = int(reader.between(2, kMaxStrip));
  expect(form.strip_rows % 2 == 0, "a strip has an odd number of rows");
  form.lanes = int(reader.between(1, form.strip_rows));
  return form;
}

Tile Tile::read(Reader& reader, const TileForm& form) {
  Tile tile{int(reader.up_to((1 << kGrids) - 1)), {}, {}};
  int64_t count = 0, total = 0;
  for (int64_t change : reader.signed_numbers(form.lanes * form.strips(), kLengthBits)) {
    count += change, total += count;
    expect(count >= 0 && total < 1 << kLengthBits, "a lane has an impossible length");
    tile.counts.push_back(int32_t(count));
  }
  tile.words = reader.take(2 * total);
  return tile;
}

Stream::Stream(ByteSpan bytes) {
  expect(bytes.size >= 4 && std::equal(kImageMagic, kImageMagic + 4, bytes.data),
         "this is not a boundpack image");
  const ByteSpan frame = bytes.slice(4, bytes.size - 4);
  const FrameLayout layout = frame_layout(frame);
  expect(layout.size == frame.size, "the image is cut short or damaged");
  Reader reader(frame, 0, "image");
  if (const uint64_t version = reader.uint(); version != 1)
    fail(BPK_UNSUPPORTED,
         "an image of format version " + std::to_string(version) + " needs a newer boundpack");
  size = {int(reader.between(1, kMaxSide)), int(reader.between(1, kMaxSide))};
  expect(size.area() <= kMaxPixels, "the image has too many pixels");
  form = TileForm::read(reader, size);
  const Architecture architecture = Architecture::read(reader);
  const uint64_t hundredths = reader.fixed(2);
  psnr = hundredths < 0xffff ? double(hundredths) / 100 : INFINITY;
  packed_profile_ = reader.take(int64_t(reader.uint()));
  model = Model::read(reader, architecture);
  model_bytes = bytes.size - packed_profile_.size;
  for (int left = tiles_across() * ((size.height - 1) / form.size.height + 1); left; --left) {
    const int64_t start = reader.position();
    word_count += Tile::read(reader, form).words.size / 2;
    tiles_.push_back(frame.slice(layout.body + start, reader.position() - start));
    model_bytes -= tiles_.back().size;
  }
  reader.finish();
}

Tile Stream::tile(int64_t number) const {
  Reader reader(tiles_[size_t(number)], "image");
  return Tile::read(reader, form);
}

// A zlib stream: two bytes that name the method, DEFLATE data, and a checksum.
Bytes Stream::profile() const {
  const auto [data, length] = packed_profile_;
  if (!length) return {};
  constexpr char kFault[] = "the colour profile is damaged, cut short or too large";
  expect(length > 6 && (data[0] & 0x8f) == 8 && !(data[1] & 0x20) &&
             (data[0] << 8 | data[1]) % 31 == 0,
         kFault);
  Bytes plain;
  try {
    plain = ir::inflate({data + 2, length - 6}, kMaxProfileBytes);
  } catch (const Corrupt&) {
    fail(BPK_CORRUPT, kFault);  // its own message speaks of a program
  }
  uint32_t sum = 0;
  for (int64_t at = length - 4; at < length; ++at) sum = sum << 8 | data[at];
  expect(sum == adler32(plain), kFault);
  return plain;
}

}  // namespace bpk::image
