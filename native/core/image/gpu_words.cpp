#include "image/gpu_words.hpp"

#include <algorithm>
#include <cstring>

#include "base/boxes.hpp"
#include "image/entries.hpp"
#include "image/laplace.hpp"

namespace bpk::image {
namespace {

constexpr int kTableRows = kScales * kFractions, kEntryWords = 4;

int words_of(const LayerGroup& widest) { return 1 + widest.outputs * (1 + widest.inputs); }

// An entry for each row, and then the rows, each after its length and a zero.
int place_of_records() {
  return place_of_layers(kLayerKinds) + kTableRows * (kEntryWords + 2) +
         int(laplace_tables().ends.size());
}

// A record has the tile's coded grids, and the bounds of its lanes' words.
int record_words(const TileForm& form) { return form.lanes * form.strips() + 2; }

int64_t place_of_alpha(const Stream& stream, Crop crop) {
  return place_of_records() + stream.tiles_of(crop).area() * record_words(stream.form);
}

int64_t place_of_palette(const Stream& stream, Crop crop) {
  return place_of_alpha(stream, crop) + (stream.alpha_bytes ? ceil_div(crop.size.area(), 4) : 0);
}

int64_t place_of_lanes(const Stream& stream, Crop crop) {
  return place_of_palette(stream, crop) +
         (stream.palette_bytes ? kMaxColors + 1 + ceil_div(crop.size.area(), 4) : 0);
}

Cells<uint8_t> bytes_for(Crop crop, int32_t* words) {
  const Index shape{1, crop.size.height, crop.size.width, 1};
  return {reinterpret_cast<uint8_t*>(words), shape, c_strides(shape)};
}

void put_palette(const Stream& stream, Crop crop, int32_t* words, Workers& workers) {
  for (int entry = 1; entry <= stream.palette_entries.most; ++entry)
    for (int channel = 0; channel < 3; ++channel)
      words[entry] |= stream.palette_level(entry, channel) << 8 * channel;
  decode_entries(stream, stream.palette_entries, crop, bytes_for(crop, words + kMaxColors + 1),
                 workers);
}

void put_layers(const Model& model, int32_t* words) {
  for (int kind = 0; kind < kLayerKinds; ++kind) {
    const LayerGroup widest = layer_group(kWidest, kind);
    int32_t* to = words + place_of_layers(kind);
    for (const Layer& layer : model.layers[kind]) {
      to[0] = layer.shift;
      for (int output = 0; output < layer.outputs; ++output) {
        to[1 + output] = layer.offsets[output];
        std::copy_n(&layer.weights[output * layer.inputs], layer.inputs,
                    to + 1 + widest.outputs + output * widest.inputs);
      }
      to += words_of(widest);
    }
  }
}

// An entry has its row's place, and the first four ends in pairs.
void put_tables(int32_t* words) {
  const auto& [starts, ends] = laplace_tables();
  int32_t *entry = words + place_of_layers(kLayerKinds), *to = entry + kEntryWords * kTableRows;
  for (int row = 0; row < kTableRows; ++row, entry += kEntryWords) {
    const int32_t *const first = &ends[starts[row]], length = starts[row + 1] - starts[row];
    entry[0] = int32_t(to - words);
    for (int rank = 0; rank < 4; ++rank)
      entry[1 + rank / 2] |= uint32_t(first[std::min(rank, length - 1)]) << rank % 2 * 16;
    to[0] = length;
    to = std::copy_n(first, length, to + 2);
  }
}

}  // namespace

Facts::Facts(const Stream& stream, Crop crop) {
  const Size tile = stream.form.size;
  const Architecture& shape = stream.model.architecture;
  top = crop.top % tile.height, left = crop.left % tile.width;
  height = crop.size.height, width = crop.size.width, tiles_across = stream.tiles_of(crop).width;
  alpha_at = stream.alpha_bytes ? int32_t(place_of_alpha(stream, crop)) : 0;
  palette_at = stream.palette_bytes ? int32_t(place_of_palette(stream, crop)) : 0;
  tile_height = tile.height, tile_width = tile.width;
  strip_rows = stream.form.strip_rows, lanes = stream.form.lanes, strips = stream.form.strips();
  contexts = shape.contexts, features = shape.features, arm_depth = shape.arm_depth;
  hidden = shape.hidden, refinements = shape.refinements, channels = shape.channels;
  records_at = place_of_records();
  // The largest tile, of 2^22 pixels, takes under 2^26 words.
  work_words = 0;
  const auto take = [this](int64_t words) {
    return (work_words += int32_t(words)) - int32_t(words);
  };
  for (int grid = 0; grid < kGrids; ++grid)
    grids_at[grid] = take(tile.at(kGridLevels[grid]).area());
  states_at = take(2 * lanes * strips);
  features_at = take(features * tile.at(1).area());
  // The planes between a level's two passes, and later the colours.
  wide_at =
      take(std::max((kLevels - 1) * tile.at(1).height * tile.width + tile.area(), 3 * tile.area()));
  planes_at = take(kLevels * tile.area());
}

int place_of_layers(int kind) {
  int place = sizeof(Facts) / 4;
  for (int earlier = 0; earlier < kind; ++earlier) {
    const LayerGroup widest = layer_group(kWidest, earlier);
    place += widest.count * words_of(widest);
  }
  // No entry of the tables is to straddle two lines of a cache.
  return kind < kLayerKinds ? place : int(ceil_div(place, kEntryWords)) * kEntryWords;
}

// A lane fetches one word ahead, so a spare one ends the buffer.
int64_t count_gpu_words(const Stream& stream, Crop crop) {
  int64_t count = place_of_lanes(stream, crop) + 1;
  for (int64_t place = stream.tiles_of(crop).area(); place--;)
    count += stream.tile(stream.part(crop, place).number).words.size / 2;
  return count;
}

std::vector<int32_t> gpu_words(const Stream& stream, Crop crop, Budget budget, Workers& workers) {
  const int64_t count = count_gpu_words(stream, crop);
  require(count <= INT32_MAX, "the image is too large for a GPU");
  std::vector<int32_t> words(addressable(count));
  const Facts facts(stream, crop);
  std::memcpy(words.data(), &facts, sizeof facts);
  put_layers(stream.model, words.data());
  put_tables(words.data());
  if (facts.alpha_at)
    decode_alpha(stream, crop, bytes_for(crop, &words[facts.alpha_at]), budget, workers);
  if (facts.palette_at) put_palette(stream, crop, &words[facts.palette_at], workers);
  int32_t* record = &words[facts.records_at];
  int32_t next = int32_t(place_of_lanes(stream, crop));
  for (int64_t place = 0; place < stream.tiles_of(crop).area(); ++place) {
    const Tile tile = stream.tile(stream.part(crop, place).number);
    for (int64_t at = 0; at < tile.words.size; at += 2)
      words[size_t(next + at / 2)] = tile.words.data[at] | tile.words.data[at + 1] << 8;
    *record++ = tile.coded, *record++ = next;
    for (const int32_t length : tile.counts) *record++ = next += length;
  }
  return words;
}

}  // namespace bpk::image
