#include "format/band.hpp"

namespace bpk {
namespace {

std::vector<Offset> line() {
  std::vector<Offset> offsets;
  for (int back = 1; back <= 16; ++back) offsets.push_back({0, 0, -back});
  return offsets;
}

std::vector<Offset> picked(Layout layout, std::initializer_list<int> taps) {
  std::vector<Offset> offsets;
  for (int tap : taps) offsets.push_back(stencil(layout)[tap]);
  return offsets;
}

}  // namespace

Index largest_block(Layout layout) {
  return layout == Layout::kLine    ? Index{1, 1, 1, 1 << 18}
         : layout == Layout::kSheet ? Index{1, 1, 1024, 1024}
                                    : Index{1, 256, kLanes, kWidestVolume};
}

Index read_block_shape(Reader& reader) {
  Index block{1};
  for (int axis : {kZ, kY, kX}) block[axis] = reader.between(1, INT64_MAX);
  const Index largest = largest_block(layout_of(block));
  for (int axis : {kZ, kY, kX}) expect(block[axis] <= largest[axis], "a block is too large");
  return block;
}

void write_block_shape(Writer& writer, const Index& block) {
  for (int axis : {kZ, kY, kX}) writer.uint(block[axis]);
}

const std::vector<Offset>& stencil(Layout layout) {
  // clang-format off
  static const std::vector<Offset> stencils[] = {
      line(),
      {{0, 0, -1}, {0, -1, 0}, {0, -1, -1}, {0, -1, 1}, {0, 0, -2}, {0, -2, 0}, {0, -1, -2},
       {0, -2, -1}, {0, -2, 1}, {0, -2, -2}, {0, -2, 2}, {0, 0, -3}, {0, -3, 0}, {0, -1, -3},
       {0, -3, -1}, {0, -3, 1}},
      {{0, 0, -1}, {0, -1, 0}, {0, -1, -1}, {0, -1, 1}, {-1, 0, 0}, {-1, 0, -1}, {-1, -1, 0},
       {-1, -1, -1}, {0, 0, -2}, {0, -2, 0}, {0, -1, -2}, {0, -2, -1}, {0, -2, 1}, {0, -2, -2},
       {0, -2, 2}, {-1, 0, 1}, {-1, 1, 0}, {-1, -1, 1}, {-1, 1, -1}, {-1, 1, 1}, {-1, 0, -2},
       {-1, -2, 0}}};
  // clang-format on
  return stencils[int(layout)];
}

const std::vector<Offset>& model_neighbours(Layout layout) {
  static const std::vector<Offset> neighbours[] = {
      line(), picked(Layout::kSheet, {0, 1, 3, 2, 4, 5, 8, 6, 7, 10, 9, 11, 12, 15, 13, 14}),
      picked(Layout::kVolume, {0, 1, 4, 3, 2, 15, 16, 5, 6, 8, 9, 19, 12, 7, 18, 17})};
  return neighbours[int(layout)];
}

Geometry::Effort Geometry::schedule() const {
  Index first;
  for (int axis = 0; axis < 4; ++axis) first[axis] = std::min(block[axis], shape[axis]);
  const auto [batches, depth, height, width] = first;
  int64_t period = std::max<int64_t>(width + 2, 4), length = width, lanes = height, passes = depth;
  if (layout() == Layout::kLine) {
    period = length = std::min(std::max<int64_t>(256, ceil_div(width, kLanes)), width);
    lanes = ceil_div(width, length), passes = 1;
  } else if (layout() == Layout::kSheet) {
    period = std::max<int64_t>(width + 3, kSkew * kLanes);
    lanes = std::min<int64_t>(height, kLanes), passes = ceil_div(height, kLanes);
  }
  return {lanes, batches * ((passes - 1) * period + kSkew * (lanes - 1) + length)};
}

void Band::set_weights(int new_precision, const Numbers& weights) {
  const std::vector<Offset>& offsets = stencil(layout());
  require(weights.size() <= offsets.size(), "too many weights");
  precision = new_precision, taps.clear();
  for (size_t i = 0; i < weights.size(); ++i)
    if (weights[i]) taps.push_back({offsets[i], int32_t(weights[i])});
}

Numbers Band::weights() const {
  Numbers weights;
  if (!precision) return weights;
  auto tap = taps.begin();
  for (const auto [dz, dy, dx] : stencil(layout())) {
    const bool weighed = tap != taps.end() && tap->dz == dz && tap->dy == dy && tap->dx == dx;
    weights.push_back(weighed ? tap++->weight : 0);
  }
  return weights;
}

}  // namespace bpk
