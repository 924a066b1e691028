// Applies a sparse list (corrections or patches) to a window.
#include "kernels.hpp"

namespace BOUNDPACK_ISA {

template <class T>
void scatter(const Tiling& tiles, const int64_t* bounds, int64_t first, int64_t count,
             const int32_t* gaps, const int32_t* low_words, const int32_t* high_words,
             const Index& start, Cells<T> target) {
  const uint32_t height = uint32_t(tiles.tile[2]), width = uint32_t(tiles.tile[3]);
  const int64_t cells = tiles.tile_cells();
  tiles.each_touching(start, target.shape, [&](int64_t number, const Index& origin) {
    const int64_t begin = bounds[number] - first, end = bounds[number + 1] - first;
    if (begin < end && (begin < 0 || end > count))
      throw std::invalid_argument("entries are missing");
    int64_t place = -1;
    for (int64_t i = begin; i < end; ++i) {
      place += std::abs(int64_t(gaps[i]));
      if (!gaps[i] || place >= cells) throw Corrupt("a sparse entry is out of place");
      const uint32_t row = uint32_t(place) / width;
      const uint64_t z = origin[1] - start[1] + row / height,
                     y = origin[2] - start[2] + row % height;
      const uint64_t x = origin[3] - start[3] + uint32_t(place) % width;
      if (z >= uint64_t(target.shape[1]) || y >= uint64_t(target.shape[2]) ||
          x >= uint64_t(target.shape[3]))
        continue;
      const uint64_t size = (uint64_t(uint32_t(high_words[i])) << 32 | uint32_t(low_words[i])) + 1;
      target.row(origin[0] - start[0], z, y)[int64_t(x) * target.stride[3]] +=
          T(gaps[i] < 0 ? -size : size);
    }
  });
}

#define SCATTER_INTO(T)                                                                  \
  template void scatter(const Tiling&, const int64_t*, int64_t, int64_t, const int32_t*, \
                        const int32_t*, const int32_t*, const Index&, Cells<T>)
SCATTER_INTO(uint8_t);
SCATTER_INTO(uint16_t);
SCATTER_INTO(uint32_t);
SCATTER_INTO(uint64_t);

}  // namespace BOUNDPACK_ISA
