#include "decode/synthesis.hpp"

#include "decode/lifting.hpp"
#include "kernels/kernels.hpp"

namespace bpk {
namespace {

Array<int32_t> merged(const Synthesis& synthesis, const Box& box, Workers& workers) {
  Array<int32_t> cells = Array<int32_t>::empty(box.shape());
  synthesis.merge(box, cells, workers);
  return cells;
}

void interleave_rows(Cells<const int32_t> low, Cells<const int32_t> high, int64_t first,
                     Cells<int32_t> rows) {
  each_row(rows.shape, [&](int64_t b, int64_t z, int64_t y) {
    const int32_t* halves[] = {low.row(b, z, y), high.row(b, z, y)};
    int32_t* row = rows.row(b, z, y);
    for (int64_t x = 0, width = rows.shape[kX]; x < width; ++x)
      row[x] = halves[(first + x) & 1][(first + x) / 2];
  });
}

// Takes the pyramid's bands off the end of the list.
Synthesis synthesise(const Pyramid& pyramid, std::vector<Array<int32_t>>& bands, const Box& box,
                     Workers& workers) {
  const auto pop = [&bands] {
    Array<int32_t> band = std::move(bands.back());
    bands.pop_back();
    return band;
  };
  const std::vector<Box> windows = pyramid.windows(box);
  Array<int32_t> low = pop();
  for (size_t level = pyramid.levels().size() - 1;; --level) {
    const auto& details = pyramid.details(level);
    std::vector<Array<int32_t>> halves(details.size() + 1);
    halves[0] = std::move(low);
    for (size_t number = details.size(); number--;) {
      const Pyramid::Detail& detail = details[number];
      const Box share = intersection(windows[level + 1], whole(detail.shape));
      halves[number + 1] =
          detail.branch ? merged(synthesise(*detail.branch, bands, share, workers), share, workers)
                        : pop();
    }
    Synthesis synthesis(pyramid, level, windows[level + 1], std::move(halves), workers);
    if (!level) return synthesis;
    low = merged(synthesis, windows[level], workers);
  }
}

}  // namespace

Synthesis::Synthesis(const Pyramid& pyramid, size_t level, const Box& window,
                     std::vector<Array<int32_t>> halves, Workers& workers)
    : axes_(pyramid.levels()[level].axes), is_linear_(pyramid.is_linear()), window_(window) {
  auto next = halves.begin();
  for (AxisSet parity : parities(axes_)) halves_[parity] = std::move(*next++);
  (is_linear_ ? interpolate_halves : lift_halves)(halves_, axes_, true, workers);
}

Synthesis Synthesis::of(const Pyramid& pyramid, std::vector<Array<int32_t>> bands, const Box& box,
                        Workers& workers) {
  require(bands.size() == pyramid.leaves().size(), "the bands are not the pyramid's");
  return synthesise(pyramid, bands, box, workers);
}

void Synthesis::merge(const Box& piece, Cells<int32_t> out) const {
  for (AxisSet parity = 0; parity < 8; parity += 2) {
    if (parity & ~axes_) continue;
    // The piece's rows of this parity, and where they lie in the halves.
    Box rows = within(piece, window_), placed = whole(out.shape);
    Index factors{1, 1, 1, 1};
    for (int axis : {kZ, kY}) {
      if (!(axes_ & axis_bit(axis))) continue;
      const int64_t skipped = (piece.start[axis] ^ bool(parity & axis_bit(axis))) & 1;
      const int64_t count = (out.shape[axis] - skipped + 1) / 2;
      rows.start[axis] = (piece.start[axis] + skipped) / 2 - window_.start[axis];
      rows.stop[axis] = rows.start[axis] + count;
      placed.start[axis] = skipped, placed.stop[axis] = skipped + count, factors[axis] = 2;
    }
    if (!cell_count(placed.shape())) continue;
    Cells<int32_t> target = out.window(placed);
    for (int axis : {kZ, kY}) target.stride[axis] *= factors[axis];
    const Cells<int32_t>& low = halves_[parity];
    if (!(axes_ & axis_bit(kX))) {
      copy_cells(low.window(rows), target, 4);
      continue;
    }
    const auto whole_rows = [&rows](const Cells<int32_t>& half) {
      rows.start[kX] = 0, rows.stop[kX] = half.shape[kX];
      return half.window(rows);
    };
    const Cells<int32_t> evens = whole_rows(low), odds = whole_rows(halves_[parity | axis_bit(kX)]);
    (is_linear_ ? interleave_rows : kernels().merge_rows)(
        evens, odds, piece.start[kX] - 2 * window_.start[kX], target);
  }
}

void Synthesis::merge(const Box& box, Cells<int32_t> out, Workers& workers) const {
  workers.each(workers.pieces(box),
               [&](const Box& piece) { merge(piece, out.window(within(piece, box))); });
}

}  // namespace bpk
