#include "decode/class_counts.hpp"

#include "decode/box_decoder.hpp"

namespace bpk {
namespace {

// How many cells of each block have a class. `classes` hold just the blocks.
Array<uint16_t> count_class(Cells<const uint8_t> classes, uint8_t kind, const PartBlocks& blocks,
                            Workers& workers) {
  Index shape;
  for (int axis = 0; axis < 4; ++axis) shape[axis] = blocks[axis].count();
  const auto counts = Array<uint16_t>::empty(shape);
  const auto edge = [&](int axis, int64_t block) {
    return blocks[axis].edge(block) - blocks[axis].start;
  };
  const auto count = [&](const Box& piece) {
    const int64_t first = edge(kX, piece.start[kX]), width = edge(kX, piece.stop[kX]) - first;
    Bytes memory(static_cast<size_t>(width));  // a column of a block has at most 64 cells
    each_row(piece.shape(), [&](int64_t b, int64_t z, int64_t y) {
      b += piece.start[kBatch], z += piece.start[kZ], y += piece.start[kY];
      uint8_t* __restrict columns = memory.data();
      std::fill_n(columns, width, 0);
      for (int64_t plane = edge(kZ, z); plane < edge(kZ, z + 1); ++plane)
        for (int64_t line = edge(kY, y); line < edge(kY, y + 1); ++line) {
          const uint8_t* __restrict row = classes.row(b, plane, line) + first;
          for (int64_t x = 0, end = width, wanted = kind; x < end; ++x)
            columns[x] += row[x] == uint8_t(wanted);
        }
      uint16_t* const to = counts.row(b, z, y);
      for (int64_t block = piece.start[kX], x = 0; block < piece.stop[kX]; ++block) {
        uint16_t sum = 0;
        for (const int64_t stop = edge(kX, block + 1) - first; x < stop; ++x) sum += columns[x];
        to[block] = sum;
      }
    });
  };
  workers.each(split(whole(shape), {1, 1, 1, 1}, kTaskCells / 16), count);
  return counts;
}

}  // namespace

Array<double> count_classes(const LoadedPart& part, const PartBlocks& blocks,
                            const LeftOut& left_out, bool masked, Cells<double> means,
                            Workers& workers) {
  const SpecialCells& special = *part.coded().special;
  const CellType type = part.coded().grid;
  const Index& band = special.layer.bands[0].blocks.shape;
  PartBlocks coded = blocks;
  for (int axis : {kBatch, kZ})
    if (band[axis] == 1) coded[axis] = {0, 0, 1, 0};
  const Array<uint8_t> classes = decode_classes(part, box_of(coded), workers);

  const auto totals = Array<double>::zeros(means.shape);
  for (size_t kind = 0; kind <= special.palette.size(); ++kind) {
    const double value = kind ? type.to_double(special.palette[kind - 1]) : 0;
    if (kind && (!std::isfinite(value) || is_among(left_out.missing, value))) continue;
    if (kind == 1 && masked && special.first_is_mask) continue;
    const bool is_apart = kind && is_among(left_out.apart, value);
    const Array<uint16_t> counts = count_class(classes, uint8_t(kind), coded, workers);
    each_row(means.shape, [&](int64_t b, int64_t z, int64_t y) {
      const uint16_t* const row = counts.broadcast(means.shape).row(b, z, y);
      const int64_t planes = band[kZ] == 1 ? blocks[kZ].edge(z + 1) - blocks[kZ].edge(z) : 1;
      double *const mean = means.row(b, z, y), *const total = totals.row(b, z, y);
      for (int64_t x = 0; x < means.shape[kX]; ++x) {
        const auto count = double(row[x] * planes), before = total[x];
        if (!is_apart) total[x] += count;
        if (!kind)
          mean[x] = count ? mean[x] : NAN;
        else if (count && !before)
          mean[x] = is_apart ? nearer_zero(mean[x], value) : value;
        else if (count && !is_apart)
          mean[x] = mean[x] * (before / total[x]) + value * (count / total[x]);
      }
    });
  }
  return totals;
}

}  // namespace bpk
