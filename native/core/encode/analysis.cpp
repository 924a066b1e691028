#include "encode/analysis.hpp"

#include "decode/lifting.hpp"
#include "kernels/kernels.hpp"

namespace bpk {
namespace {

// Every other plane and row, along the axes that are split.
Cells<const int32_t> rows_of(Cells<const int32_t> values, AxisSet axes, AxisSet parity) {
  values.shape = half_shape(values.shape, axes & ~axis_bit(kX), parity);
  for (int axis : {kZ, kY}) {
    if (parity & axis_bit(axis)) values.data += values.stride[axis];
    if (axes & axis_bit(axis)) values.stride[axis] *= 2;
  }
  return values;
}

void deal_rows(Cells<const int32_t> rows, Cells<int32_t> low, Cells<int32_t> high) {
  each_row(rows.shape, [&](int64_t b, int64_t z, int64_t y) {
    int32_t* halves[] = {low.row(b, z, y), high.row(b, z, y)};
    const int32_t* row = rows.row(b, z, y);
    for (int64_t x = 0, width = rows.shape[kX]; x < width; ++x) halves[x & 1][x / 2] = row[x];
  });
}

// Gives a level its halves, indexed by parity, and unless it is linear transforms along x on the
// way.
void split_level(Cells<const int32_t> values, AxisSet axes, bool linear,
                 Array<int32_t> (&halves)[8], Workers& workers) {
  std::vector<Index> shapes;
  for (AxisSet parity : parities(axes)) shapes.push_back(half_shape(values.shape, axes, parity));
  std::vector<Array<int32_t>> empty = empty_bands(shapes);
  auto next = empty.begin();
  for (AxisSet parity : parities(axes)) halves[parity] = std::move(*next++);

  std::vector<std::pair<AxisSet, Box>> jobs;
  for (AxisSet parity : parities(axes & ~axis_bit(kX))) {
    const Index shape = rows_of(values, axes, parity).shape;
    for (const Box& piece : split(whole(shape), {1, 1, 1, shape[kX]}))
      jobs.emplace_back(parity, piece);
  }
  Workers alone;
  (values.size() < kTaskCells / 8 ? alone : workers).each(jobs, [&](const auto& job) {
    const auto share = [&](const Cells<int32_t>& half) {
      return half.window(intersection(job.second, whole(half.shape)));
    };
    const Cells<const int32_t> rows = rows_of(values, axes, job.first).window(job.second);
    if (axes & axis_bit(kX))
      (linear ? deal_rows : kernels().split_rows)(rows, share(halves[job.first]),
                                                  share(halves[job.first | axis_bit(kX)]));
    else
      copy_cells(rows, share(halves[job.first]), 4);
  });
}

}  // namespace

std::vector<Array<int32_t>> analyse(const Pyramid& pyramid, Array<int32_t> values,
                                    Workers& workers) {
  std::vector<Array<int32_t>> bands;
  for (size_t level = 0; level < pyramid.levels().size(); ++level) {
    const AxisSet axes = pyramid.levels()[level].axes;
    Array<int32_t> halves[8];
    split_level(values, axes, pyramid.is_linear(), halves, workers);
    values = halves[0];
    (pyramid.is_linear() ? interpolate_halves : lift_halves)(halves, axes, false, workers);
    for (const Pyramid::Detail& detail : pyramid.details(level)) {
      if (!detail.branch)
        bands.push_back(halves[detail.parity]);
      else
        for (Array<int32_t>& band : analyse(*detail.branch, halves[detail.parity], workers))
          bands.push_back(std::move(band));
    }
  }
  bands.push_back(std::move(values));
  return bands;
}

}  // namespace bpk
