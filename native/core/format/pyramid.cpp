#include "format/pyramid.hpp"

namespace bpk {
namespace {

constexpr int64_t kReach = 2;  // pairs of coefficients on each side that an output pair depends on
// Lifting leaves the halves unscaled; these factors, in 128ths, make up for it in the step.
constexpr uint32_t kLowFactor = 111, kHighFactor = 145;

// Exactly, in digits of seven bits, of which each halving adds one to the fraction.
int64_t scaled_step(int64_t step, int lows, int highs) {
  uint32_t fraction[3 * kMaxLevels + kMaxZSplits] = {};  // the lowest digit first
  for (int count = 0; count < lows + highs; ++count) {
    const uint32_t factor = count < lows ? kLowFactor : kHighFactor;
    uint32_t carry = 0;
    for (int digit = 0; digit < count; ++digit) {
      carry += fraction[digit] * factor;
      fraction[digit] = carry & 127, carry >>= 7;
    }
    step = step * factor + carry;
    fraction[count] = uint32_t(step & 127), step >>= 7;
  }
  return std::max<int64_t>(step, 1);
}

}  // namespace

std::vector<AxisSet> parities(AxisSet axes) {
  std::vector<AxisSet> found;
  for (AxisSet parity = 0; parity < 8; ++parity)
    if (!(parity & ~axes)) found.push_back(parity);
  return found;
}

Index half_shape(Index shape, AxisSet axes, AxisSet parity) {
  for (int axis : {kZ, kY, kX})
    if (axes & axis_bit(axis)) shape[axis] = (shape[axis] + !(parity & axis_bit(axis))) / 2;
  return shape;
}

Pyramid::Pyramid(const Index& shape, std::vector<Level> levels, int bias, int lows, int highs)
    : levels_(std::move(levels)), bias_(bias), shapes_{shape} {
  require(!levels_.empty() && levels_.size() <= kMaxLevels, "a pyramid has 1 to 8 levels");
  for (const Level& level : levels_) {
    require(level.z_splits <= kMaxZSplits, "a branch has too many levels");
    lows += axis_count(level.axes);
    std::vector<Detail>& row = details_.emplace_back();
    for (AxisSet parity : parities(level.axes)) {
      if (!parity) continue;
      const Index half = half_shape(shapes_.back(), level.axes, parity);
      const int own = axis_count(parity);
      row.push_back({parity, half, leaves_.size(), nullptr});
      if (!level.z_splits || parity & axis_bit(kZ)) {
        leaves_.push_back(leaf(half, level, lows - own, highs + own));
        continue;
      }
      const std::vector<Level> splits(level.z_splits, {axis_bit(kZ), level.block, level.step});
      auto& branch = row.back().branch;
      branch = std::make_shared<Pyramid>(half, splits, bias, lows - own, highs + own);
      leaves_.insert(leaves_.end(), branch->leaves_.begin(), branch->leaves_.end());
    }
    shapes_.push_back(half_shape(shapes_.back(), level.axes, 0));
  }
  leaves_.push_back(leaf(shapes_.back(), levels_.back(), lows, highs));
}

Leaf Pyramid::leaf(const Index& shape, const Level& level, int lows, int highs) const {
  if (is_linear()) return {{shape, level.block, !highs}, {int32_t(level.step), 0}};
  const int64_t step = scaled_step(level.step, lows, highs);
  return {{shape, level.block, !highs}, {int32_t(step), int32_t(highs ? step * bias_ >> 8 : 0)}};
}

std::vector<Geometry> Pyramid::geometries() const {
  std::vector<Geometry> found;
  for (const Leaf& it : leaves_) found.push_back(it.geometry);
  return found;
}

std::vector<Box> Pyramid::windows(const Box& box, size_t first) const {
  std::vector<Box> found(first + 1);
  found[first] = box;
  for (size_t level = first; level < levels_.size(); ++level) {
    Box window = found.back();
    for (int axis : {kZ, kY, kX}) {
      if (!(levels_[level].axes & axis_bit(axis))) continue;
      window.start[axis] = std::max<int64_t>(window.start[axis] / 2 - kReach, 0);
      window.stop[axis] = std::min((window.stop[axis] + 1) / 2 + kReach, shapes_[level + 1][axis]);
    }
    found.push_back(window);
  }
  return found;
}

std::vector<Box> Pyramid::band_windows(const Box& box, size_t first) const {
  const std::vector<Box> lows = windows(box, first);
  std::vector<Box> found;
  for (size_t level = first; level < levels_.size(); ++level)
    for (const Detail& detail : details_[level]) {
      const Box window = intersection(lows[level + 1], whole(detail.shape));
      if (!detail.branch)
        found.push_back(window);
      else
        for (const Box& it : detail.branch->band_windows(window)) found.push_back(it);
    }
  found.push_back(lows.back());
  return found;
}

void Pyramid::write(Writer& writer) const {
  writer.uint(levels_.size()), writer.uint(bias_);
  for (const Level& level : levels_) {
    writer.uint(level.axes), write_block_shape(writer, level.block);
    writer.uint(level.step), writer.uint(level.z_splits);
  }
}

Pyramid Pyramid::read(Reader& reader, const Index& shape, int version) {
  std::vector<Level> levels(size_t(reader.between(1, kMaxLevels)));
  const int bias = int(reader.up_to(version == 1 ? 255 : kLinearPyramid));
  for (Level& level : levels)
    level = {AxisSet(reader.between(1, 7)), read_block_shape(reader),
             reader.between(1, kMaxLevelStep), int(reader.up_to(kMaxZSplits))};
  Index low = shape;
  for (const Level& level : levels) {
    for (int axis : {kZ, kY, kX})
      expect(!(level.axes & axis_bit(axis)) || low[axis] > 1, "a level has nothing to split");
    low = half_shape(low, level.axes, 0);
    expect(2 * low[kZ] > 1 << level.z_splits, "a branch has nothing to split");
  }
  return Pyramid(shape, std::move(levels), bias);
}

}  // namespace bpk
