#include "image/stream.hpp"

#include <algorithm>
#include <cmath>

#include "image/alpha.hpp"
#include "program/inflate.hpp"

namespace bpk::image {
namespace {

constexpr int kMaxPixels = 1 << 26, kMaxSide = 65535;
constexpr int kMinTile = 32, kMaxTile = 2048, kMaxStrip = 256;
constexpr int kLengthBits = 26, kMaxProfileBytes = 1 << 22;
enum AlphaKind { kOpaque, kAlphaArray, kAlphaEntries };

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
  const uint64_t version = reader.uint();
  if (version != 1 && version != 2)
    fail(BPK_UNSUPPORTED,
         "an image of format version " + std::to_string(version) + " needs a newer boundpack");
  size = {int(reader.between(1, kMaxSide)), int(reader.between(1, kMaxSide))};
  expect(size.area() <= kMaxPixels, "the image has too many pixels");
  form = TileForm::read(reader, size);
  const Architecture architecture = Architecture::read(reader);
  const uint64_t hundredths = reader.fixed(2);
  psnr = hundredths < 0xffff ? double(hundredths) / 100 : INFINITY;
  packed_profile_ = reader.take(int64_t(reader.uint()));
  if (version > 1) read_layers(reader, architecture.channels);
  model = Model::read(reader, architecture);
  model_bytes = bytes.size - packed_profile_.size - alpha_bytes - palette_bytes;
  for (int64_t left = tiles_of(whole()).area(); left; --left) {
    const int64_t start = reader.position();
    Tile::read(reader, form);
    tiles_.push_back(frame.slice(layout.body + start, reader.position() - start));
    model_bytes -= tiles_.back().size;
  }
  reader.finish();
}

void Stream::read_layers(Reader& reader, int channels) {
  const auto entries = [&](int most) {
    CodedEntries coded{most, {}};
    for (int64_t left = tiles_of(whole()).area(); left; --left)
      coded.tiles.push_back(reader.take(int64_t(reader.uint())));
    return coded;
  };
  int64_t start = reader.position();
  if (const uint64_t kind = reader.up_to(kAlphaEntries)) {
    if (kind == kAlphaEntries)
      alpha_entries = entries(255);
    else
      check_alpha(alpha_array = reader.take(int64_t(reader.uint())), size);
    alpha_bytes = reader.position() - start;
  }
  start = reader.position();
  if (const int colors = int(reader.up_to(kMaxColors))) {
    palette_ = reader.take(colors * channels), palette_entries = entries(colors);
    palette_bytes = reader.position() - start;
  }
}

Size Stream::tiles_of(Crop crop) const {
  const auto [height, width] = crop.size;
  require(height > 0 && width > 0 && crop.top >= 0 && crop.left >= 0 &&
              crop.top <= size.height - height && crop.left <= size.width - width,
          "the crop is empty, or not all in the image");
  return {int(ceil_div(crop.top % form.size.height + height, form.size.height)),
          int(ceil_div(crop.left % form.size.width + width, form.size.width))};
}

TilePart Stream::part(Crop crop, int64_t place) const {
  const auto [down, across] = form.size;
  const int count = tiles_of(crop).width;
  const int row = crop.top / down + int(place) / count,
            column = crop.left / across + int(place) % count;
  const int top = row * down, left = column * across;
  const Box tile{{0, top, left, 0}, {1, top + down, left + across, 1}};
  const Box wanted{{0, crop.top, crop.left, 0},
                   {1, crop.top + crop.size.height, crop.left + crop.size.width, 1}};
  const Box shown = intersection(tile, wanted);
  return {row * ceil_div(size.width, across) + column,
          {std::min(down, size.height - top), std::min(across, size.width - left)},
          within(shown, tile),
          within(shown, wanted)};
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
