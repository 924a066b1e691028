#include "image/tile_coder.hpp"

#include <algorithm>
#include <utility>

#include "image/alpha.hpp"
#include "image/entries.hpp"

namespace bpk::image {
namespace {

constexpr int kBandRows = 64;                          // that a thread synthesizes at a time
constexpr int kFinestReach = 3 + kWidest.refinements;  // rows: the prefilter's, and one for each
// For each pixel of a tile, cells of two bytes: under 1.4 in the grids, 7 in the planes, and under
// 2 in the features or in the planes that are being doubled. The rest is for the kernels' rows.
constexpr int kWorkBytesPerPixel = 24;

struct OwnedPlane : Plane {
  OwnedPlane() = default;
  explicit OwnedPlane(Size size) : memory(allocate(2 * size.area())) {
    cells = static_cast<int16_t*>(memory.get()), height = size.height, width = size.width;
  }

  std::shared_ptr<void> memory;
};

// Calls code(strip, its features, its rows) for the strips of one grid, side by side.
template <class Code>
void each_strip(const Model& model, const TileForm& form, const Plane* grids, int number,
                Workers& workers, Code code) {
  const int level = kGridLevels[number], rows = form.strip_rows;
  const Plane grid = grids[number];
  OwnedPlane features{};
  if (model.has_features(level)) {
    const Size coarser = form.size.at(level + 1);
    features = OwnedPlane({coarser.height, coarser.width * model.architecture.features});
    image_kernels().features(model.layers[kFeatures][level], grids, level, features);
  }
  workers.each(ceil_div(grid.height, rows), [&](int64_t strip) {
    const int top = int(strip) * rows;
    code(size_t(strip), features.cells ? features.row(top / 2) : nullptr,
         Plane{grid.row(top), std::min(rows, grid.height - top), grid.width});
  });
}

// A level's main grid, filtered and doubled up to the tile's size.
OwnedPlane raised(const Model& model, Size size, Plane grid, int level) {
  const Layer &pre = model.only(kPrefilter), &up = model.only(kUpsampling);
  OwnedPlane plane(size.at(level));
  const int32_t* const taps = level < kLevels - 1 ? &pre.weights[4 * level] : nullptr;
  image_kernels().prefilter(taps, pre.shift, grid, plane);
  while (level--) {
    const OwnedPlane coarser = std::exchange(plane, OwnedPlane(size.at(level)));
    image_kernels().upsample(&up.weights[4 * level], up.shift, coarser, plane);
  }
  return plane;
}

void paint(const Model& model, Size size, const Plane* grids, int first, int left,
           Cells<uint8_t> out, Workers& workers) {
  OwnedPlane owned[kLevels];
  Plane planes[kLevels];
  workers.each(kLevels, [&](int64_t level) {
    planes[level] = owned[level] = raised(model, size, grids[kMainGrids[level]], int(level));
  });
  workers.each(ceil_div(out.shape[1], kBandRows), [&](int64_t band) {
    const int64_t top = band * kBandRows;
    Cells<uint8_t> rows = out;
    rows.data = out.row(0, top, 0),
    rows.shape[1] = std::min<int64_t>(kBandRows, out.shape[1] - top);
    image_kernels().synthesize(model, planes, first + int(top), left, rows);
  });
}

void decode_part(const Stream& stream, const TilePart& part, Cells<uint8_t> crop,
                 Workers& workers) {
  Cells<uint8_t> out = crop.window(part.in_crop);
  out.shape[3] = crop.shape[3];
  const Array<uint8_t> entries = decode_entries(stream.palette_entries, part);
  bool shows_fit = !entries;
  for (int64_t y = 0; y < out.shape[1] && !shows_fit; ++y)
    shows_fit = std::memchr(entries.row(0, y, 0), 0, size_t(out.shape[2]));
  if (shows_fit)
    decode_tile(stream.model, stream.form, stream.tile(part.number), int(part.in_tile.start[1]),
                int(part.in_tile.start[2]), out, workers);
  if (!entries) return;
  for (int channel = 0; channel < out.shape[3]; ++channel) {
    uint8_t levels[kMaxColors + 1];
    for (int entry = 1; entry <= stream.palette_entries.most; ++entry)
      levels[entry] = channel < 3 ? stream.palette_level(entry, channel) : 255;
    for (int64_t y = 0; y < out.shape[1]; ++y) {
      const uint8_t* from = entries.row(0, y, 0);
      uint8_t* to = out.row(0, y, 0) + channel * out.stride[3];
      for (int64_t x = 0; x < out.shape[2]; ++x)
        if (from[x]) to[x * out.stride[2]] = levels[from[x]];
    }
  }
}

}  // namespace

EncodedTile encode_tile(const Model& model, const TileForm& form, const Plane* grids,
                        Workers& workers) {
  EncodedTile tile;
  std::vector<Symbols> strips(form.strips(), Symbols(form.lanes));
  for (int number = 0; number < kGrids; ++number) {
    const Plane grid = grids[number];
    if (std::all_of(grid.cells, grid.row(grid.height), [](int16_t it) { return !it; })) continue;
    tile.coded |= 1 << number;
    each_strip(model, form, grids, number, workers,
               [&](size_t strip, const int16_t* features, Plane rows) {
                 image_kernels().add_symbols(strips[strip], model, features, rows);
               });
  }
  for (const Symbols& strip : strips) strip.encode(tile.words, tile.counts);
  return tile;
}

void decode_tile(const Model& model, const TileForm& form, const Tile& tile, int top, int left,
                 Cells<uint8_t> out, Workers& workers) {
  std::vector<Lanes> strips;
  const uint8_t* words = tile.words.data;
  for (int strip = 0; strip < form.strips(); ++strip)
    words +=
        2 * strips.emplace_back(words, &tile.counts[strip * form.lanes], form.lanes).words.size();
  // The finest grid comes last and has most of the latents, so its strips out of sight are left
  // out.
  const auto is_in_sight = [&](size_t strip) {
    const int first = int(strip) * form.strip_rows;
    return first < top + out.shape[1] + kFinestReach &&
           first + form.strip_rows > top - kFinestReach;
  };
  OwnedPlane owned[kGrids];
  Plane grids[kGrids];
  for (int number = 0; number < kGrids; ++number) {
    const Plane grid = grids[number] = owned[number] =
        OwnedPlane(form.size.at(kGridLevels[number]));
    if (tile.coded >> number & 1)
      each_strip(model, form, grids, number, workers,
                 [&](size_t strip, const int16_t* features, Plane rows) {
                   if (kGridLevels[number] || is_in_sight(strip))
                     image_kernels().decode_latents(strips[strip], model, features, rows);
                   else
                     std::fill(rows.cells, rows.row(rows.height), 0);
                 });
    else
      std::fill(grid.cells, grid.row(grid.height), 0);
  }
  for (size_t strip = 0; strip < strips.size(); ++strip)
    if (is_in_sight(strip)) strips[strip].finish();
  paint(model, form.size, grids, top, left, out, workers);
}

void decode_image(const Stream& stream, int top, int left, Cells<uint8_t> out,
                  int64_t max_work_bytes, Workers& workers, const Progress& progress) {
  const Crop crop{top, left, {int(out.shape[1]), int(out.shape[2])}};
  const int64_t tiles = stream.tiles_of(crop).area();
  const int64_t tile_bytes = kWorkBytesPerPixel * stream.form.size.area();
  Budget{max_work_bytes}.hold_part_to(tile_bytes);
  // A thread has one tile at a time, so only a low limit makes them go in rounds.
  const int64_t room = max_work_bytes / tile_bytes, round = room < workers.count() ? room : tiles;
  for (int64_t first = 0; first < tiles; first += round) {
    const int64_t count = std::min(round, tiles - first);
    const auto decode = [&](int64_t turn) {
      decode_part(stream, stream.part(crop, first + turn), out, workers);
    };
    workers.each(
        count, decode,
        progress.between(double(first) / double(tiles), double(first + count) / double(tiles)));
  }
  if (stream.alpha_bytes && out.shape[3] == 4)
    decode_alpha(stream, crop, out.window({{0, 0, 0, 3}, out.shape}), {max_work_bytes}, workers);
}

}  // namespace bpk::image
