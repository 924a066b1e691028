// Quantises whole windows, and reconstructs them.
#include "base/workers.hpp"
#include "converter.hpp"

namespace bpk::BOUNDPACK_ISA {

void quantise(const Grid& grid, const Rounding& rounding, Cells<const void> values,
              Words<int32_t> words) {
  const DefaultRounding float_mode;
  join_rows(values, words.high, words.low, words.signs);
  with_number(grid.kind, grid.size, [&](auto number) {
    using Number = decltype(number);
    const Converter<Number> converter(grid);
    const auto cells = typed<const typename Number::Bits>(values);
    each_run(values.shape, [&](int64_t b, int64_t z, int64_t y, int64_t x, int count) {
      const typename Number::Bits* __restrict run = cells.row(b, z, y) + x;
      const WordRun<int32_t> out = row_of(words, b, z, y) + x;
      converter.encode(run, count, out, rounding.up, rounding.nest);
      for (const auto& pinned : rounding.pinned) {
        const auto [pin, point] = pinned;
        if (!may_cover<Number>(pin, run, count)) continue;
        int32_t* __restrict points = out.high;
        for (int i = 0; i < count; ++i) points[i] = covers<Number>(pin, run[i]) ? point : points[i];
      }
    });
  });
}

void reconstruct(const Grid& grid, Words<const int32_t> words, Cells<const int8_t> corrections,
                 Cells<const uint8_t> classes, const std::vector<uint64_t>& palette,
                 Cells<void> out) {
  const DefaultRounding rounding;
  join_rows(out, words.high, words.low, words.signs, corrections, classes);
  with_number(grid.kind, grid.size, [&](auto number) {
    using Bits = typename decltype(number)::Bits;
    const Converter<decltype(number)> converter(grid);
    const auto cells = typed<Bits>(out);
    Bits special[256] = {};
    std::copy_n(palette.begin(), std::min<size_t>(palette.size(), 255), special + 1);
    each_run(out.shape, [&](int64_t b, int64_t z, int64_t y, int64_t x, int count) {
      int32_t corrected[kRun];
      Bits staged[kRun];
      Bits* const target = cells.row(b, z, y) + x * out.stride[3];
      Bits* __restrict const values = out.stride[3] == 1 ? target : staged;
      WordRun<const int32_t> run = row_of(words, b, z, y) + x;
      if (corrections) {
        const int8_t* __restrict amounts = corrections.row(b, z, y) + x;
        const int32_t size = grid.correction;
        for (int i = 0; i < count; ++i) corrected[i] = run.high[i] + amounts[i] * size;
        run.high = corrected;
      }
      converter.decode(run, count, values);
      if (classes) {
        const uint8_t* __restrict kinds = classes.row(b, z, y) + x;
        const Bits only = special[1];
        if (palette.size() == 1)
          for (int i = 0; i < count; ++i) values[i] = kinds[i] ? only : values[i];
        else
          for (int i = 0; i < count; ++i) values[i] = kinds[i] ? special[kinds[i]] : values[i];
      }
      if (out.stride[3] != 1)
        for (int i = 0; i < count; ++i) target[i * out.stride[3]] = values[i];
    });
  });
}

}  // namespace bpk::BOUNDPACK_ISA
