#include "encode/analysis.hpp"

#include "decode/lifting.hpp"
#include "encode/device.hpp"

namespace bpk {
namespace {

void deal_rows(Cells<const int32_t> rows, Cells<int32_t> low, Cells<int32_t> high) {
  each_row(rows.shape, [&](int64_t b, int64_t z, int64_t y) {
    int32_t* halves[] = {low.row(b, z, y), high.row(b, z, y)};
    const int32_t* row = rows.row(b, z, y);
    for (int64_t x = 0, width = rows.shape[kX]; x < width; ++x) halves[x & 1][x / 2] = row[x];
  });
}

// Gives a level its halves, indexed by parity, and unless it is linear transforms along x on the
// way.
void split_level(const Index& shape, const PieceSource& source, AxisSet axes, bool linear,
                 Array<int32_t> (&halves)[8], Workers& workers) {
  std::vector<Index> shapes;
  for (AxisSet parity : parities(axes)) shapes.push_back(half_shape(shape, axes, parity));
  std::vector<Array<int32_t>> empty = empty_bands(shapes);
  auto next = empty.begin();
  for (AxisSet parity : parities(axes)) halves[parity] = std::move(*next++);

  const Index unit{1, 1, source.whole_planes ? shape[kY] : 1, shape[kX]};
  workers.each(split(whole(shape), unit, kTaskCells / 4), [&](const Box& piece) {
    const Array<int32_t> values = source.values_in(piece);
    for (AxisSet parity : parities(axes & ~axis_bit(kX))) {
      // Every other plane and row, along the axes that are split.
      Cells<const int32_t> rows = values;
      Box box = piece;
      for (int axis : {kZ, kY}) {
        if (!(axes & axis_bit(axis))) continue;
        const int odd = (parity & axis_bit(axis)) != 0;
        box.start[axis] = (piece.start[axis] + !odd) / 2;
        box.stop[axis] = (piece.stop[axis] + !odd) / 2;
        rows.data += (piece.start[axis] + odd) % 2 * rows.stride[axis], rows.stride[axis] *= 2;
      }
      rows.shape = box.shape();
      if (!rows.size()) continue;
      const auto share = [&](const Cells<int32_t>& half) {
        return half.window(intersection(box, whole(half.shape)));
      };
      if (axes & axis_bit(kX))
        (linear ? deal_rows : kernels().split_rows)(rows, share(halves[parity]),
                                                    share(halves[parity | axis_bit(kX)]));
      else
        copy_cells(rows, share(halves[parity]), 4);
    }
  });
}

}  // namespace

PieceSource pieces_of(Array<int32_t> values) {
  return {[values](const Box& piece) { return values.window(piece); }, false, values.device};
}

std::vector<Array<int32_t>> analyse(const Pyramid& pyramid, PieceSource source, Workers& workers) {
  if (source.device)
    return source.device->analyse(pyramid, source.values_in(whole(pyramid.shape())));
  std::vector<Array<int32_t>> bands;
  Array<int32_t> low;
  for (size_t level = 0; level < pyramid.levels().size(); ++level) {
    const AxisSet axes = pyramid.levels()[level].axes;
    Array<int32_t> halves[8];
    split_level(pyramid.shapes()[level], source, axes, pyramid.is_linear(), halves, workers);
    source = pieces_of(low = halves[0]);
    (pyramid.is_linear() ? interpolate_halves : lift_halves)(halves, axes, false, workers);
    for (const Pyramid::Detail& detail : pyramid.details(level)) {
      if (!detail.branch)
        bands.push_back(halves[detail.parity]);
      else
        for (Array<int32_t>& band :
             analyse(*detail.branch, pieces_of(halves[detail.parity]), workers))
          bands.push_back(std::move(band));
    }
  }
  bands.push_back(std::move(low));
  return bands;
}

}  // namespace bpk
