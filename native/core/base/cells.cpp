#include "base/cells.hpp"

namespace bpk {
namespace {

template <class Word>
void copy_words(Cells<const void> from, Cells<void> to) {
  const auto source = from.as<const Word>();
  const auto target = to.as<Word>();
  const int64_t width = to.shape[kX], taken = from.stride[kX], placed = to.stride[kX];
  each_row(to.shape, [&](int64_t b, int64_t z, int64_t y) {
    const Word* in = source.row(b, z, y);
    Word* out = target.row(b, z, y);
    if (taken == 1 && placed == 1)
      std::memcpy(out, in, size_t(width) * sizeof(Word));
    else
      for (int64_t x = 0; x < width; ++x) out[x * placed] = in[x * taken];
  });
}

}  // namespace

std::vector<Array<int32_t>> empty_bands(const std::vector<Index>& shapes) {
  const auto padded = [](const Index& shape) { return ceil_div(cell_count(shape), 16) * 16; };
  int64_t cells = 0;
  for (const Index& shape : shapes) cells += padded(shape);
  const auto memory = allocate(4 * cells);
  std::vector<Array<int32_t>> bands;
  auto* next = static_cast<int32_t*>(memory.get());
  for (const Index& shape : shapes) {
    bands.push_back({{next, shape, c_strides(shape)}, memory});
    next += padded(shape);
  }
  return bands;
}

void copy_cells(Cells<const void> from, Cells<void> to, int cell_bytes) {
  if (!to.size()) return;
  (cell_bytes == 1   ? copy_words<uint8_t>
   : cell_bytes == 2 ? copy_words<uint16_t>
   : cell_bytes == 4 ? copy_words<uint32_t>
                     : copy_words<uint64_t>)(from, to);
}

}  // namespace bpk
