#include "format/sparse.hpp"

namespace bpk {
namespace {

template <class T>
void scatter_into(const Sparse& sparse, const Sparse::Piece& piece, const int32_t* lists,
                  Cells<void> cells) {
  const Cells<T> target = cells.as<T>();
  const Tiling& tiles = sparse.tiles;
  const Index& start = piece.cells.start;
  const int64_t first = piece.entries.start[kX], count = piece.entries.shape()[kX];
  const int32_t *gaps = lists, *low_words = lists + count, *high_words = lists + 2 * count;
  const uint32_t height = uint32_t(tiles.tile[kY]), width = uint32_t(tiles.tile[kX]);
  const int64_t places = tiles.tile_cells();
  tiles.each_touching(start, target.shape, [&](int64_t number, const Index& origin) {
    const int64_t begin = sparse.bounds[number] - first, end = sparse.bounds[number + 1] - first;
    require(begin >= end || (begin >= 0 && end <= count), "entries are missing");
    int64_t place = -1;
    for (int64_t i = begin; i < end; ++i) {
      place += std::abs(int64_t(gaps[i]));
      expect(gaps[i] && place < places, "a sparse entry is out of place");
      const uint32_t row = uint32_t(place) / width;
      const uint64_t z = origin[kZ] - start[kZ] + row / height,
                     y = origin[kY] - start[kY] + row % height;
      const uint64_t x = origin[kX] - start[kX] + uint32_t(place) % width;
      if (z >= uint64_t(target.shape[kZ]) || y >= uint64_t(target.shape[kY]) ||
          x >= uint64_t(target.shape[kX]))
        continue;
      const uint64_t size = (uint64_t(uint32_t(high_words[i])) << 32 | uint32_t(low_words[i])) + 1;
      target.row(origin[kBatch] - start[kBatch], z, y)[int64_t(x) * target.stride[kX]] +=
          T(gaps[i] < 0 ? -size : size);
    }
  });
}

}  // namespace

std::vector<Geometry> Sparse::geometries(int64_t entries) {
  return std::vector<Geometry>(3, {{1, 1, 1, entries}, {1, 1, 1, 8192}, false});
}

std::vector<Sparse::Piece> Sparse::pieces(const Box& box) const {
  const Index &shape = tiles.shape, &tile = tiles.tile, extent = box.shape();
  const bool whole_planes = extent[kY] == shape[kY] && extent[kX] == shape[kX];
  std::vector<Piece> found;
  for (const Box& piece : whole_planes ? split(box, tile, 4 * kTaskCells)
                                       : cut(box, {tile[kBatch], tile[kZ], tile[kY], shape[kX]})) {
    Index last = piece.stop;
    for (int64_t& place : last) --place;
    const int64_t begin = bounds[tiles.number_at(piece.start)],
                  end = bounds[tiles.number_at(last) + 1];
    if (begin < end) found.push_back({piece, {{0, 0, 0, begin}, {1, 1, 1, end}}});
  }
  return found;
}

void Sparse::scatter(const Piece& piece, const int32_t* lists, Cells<void> target,
                     int cell_bytes) const {
  (cell_bytes == 1   ? scatter_into<uint8_t>
   : cell_bytes == 2 ? scatter_into<uint16_t>
   : cell_bytes == 4 ? scatter_into<uint32_t>
                     : scatter_into<uint64_t>)(*this, piece, lists, target);
}

void Sparse::write(Writer& writer) const {
  Numbers counts;
  for (size_t tile = 1; tile < bounds.size(); ++tile)
    counts.push_back(bounds[tile] - bounds[tile - 1]);
  write_block_shape(writer, tiles.tile), writer.numbers(counts), layer.write(writer);
}

Sparse Sparse::read(Reader& reader, Allowance& allowance, const Index& shape) {
  const Tiling tiles(shape, read_block_shape(reader));
  allowance.take(tiles.size(), 4 * sizeof(int64_t));
  Numbers bounds{0};
  for (int64_t count : reader.numbers(tiles.size(), tiles.tile_cells()))
    bounds.push_back(bounds.back() + count);
  const int64_t entries = bounds.back();
  expect(entries > 0 && entries <= cell_count(shape), "a sparse list has an impossible length");
  return {tiles, std::move(bounds), Layer::read(reader, allowance, geometries(entries))};
}

}  // namespace bpk
