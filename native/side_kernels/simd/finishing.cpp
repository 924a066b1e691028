// The finishing pass. A row goes through every step while it is in the cache, as planes that the
// compiler vectorises. reference/depth.py does the same arithmetic in the same order.
#include <cmath>
#include <limits>
#include <vector>

#include "base/workers.hpp"
#include "kernels/simd/lanes.hpp"
#include "serving.hpp"

namespace bpk::BOUNDPACK_ISA::serving {

using namespace bpk::serving;
using bpk::serving::Axis;

namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity(), kShortest = 1e-12f;

struct Planes {
  float *x, *y, *z;
};

INLINE float blend(float low, float high, float weight) {
  return low * (1 - weight) + high * weight;
}

// To the nearest float16, ties to even, for magnitudes that it can hold.
INLINE uint32_t half_bits(float value) {
  const uint32_t bits = load<uint32_t>(&value), size = bits & 0x7fffffff;
  // Floats from a half to one are as far apart as float16's subnormals.
  const float raised = std::fabs(value) + 0.5f;
  const uint32_t subnormal = load<uint32_t>(&raised) & 0x7ff;
  const uint32_t normal = (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  return (int32_t(size) < (127 - 14) << 23 ? subnormal : normal) | (bits >> 16 & 0x8000);
}

// Splits two rows of triples into planes, shifted, scaled and blended.
template <bool kBlend, bool kOnlyDepth>
void split(const float* low, const float* high, float weight, float shift, float scale,
           int64_t size, float* __restrict x, float* __restrict y, float* __restrict z) {
  auto mixed = [=](float a, float b) {
    return kBlend ? blend(a * scale, b * scale, weight) : a * scale;
  };
  for (int64_t i = 0; i < size; ++i) {
    if (!kOnlyDepth)
      x[i] = mixed(low[3 * i], high[3 * i]), y[i] = mixed(low[3 * i + 1], high[3 * i + 1]);
    z[i] = mixed(low[3 * i + 2] + shift, high[3 * i + 2] + shift);
  }
}

void stretch(const float* from, const Axis& across, float* to) {
  const int32_t *cells = reinterpret_cast<const int32_t*>(from), *low = across.low,
                *high = across.high;
  const float* weights = across.weight;
  cover_run(
      across.size,
      [=](int64_t i) {
        const Floats weight = load<Floats>(weights + i);
        store(to + i, Floats(look_up(cells, low + i)) * (1 - weight) +
                          Floats(look_up(cells, high + i)) * weight);
      },
      [=](int64_t i) { to[i] = blend(from[low[i]], from[high[i]], weights[i]); });
}

class RowResizer {
 public:
  RowResizer(int64_t pitch, const Axis& down, const Axis& across)
      : pitch_(pitch), down_(down), across_(across), cells_(3 * (across.sources + across.size)) {}

  // The planes last until the next call.
  template <bool kOnlyDepth>
  Planes row(const float* triples, int64_t y, float shift, float scale) {
    const int64_t sources = across_.sources, size = across_.size;
    float *narrow = cells_.data(), *wide = narrow + 3 * sources;
    (down_.sources == down_.size
         ? split<false, kOnlyDepth>
         : split<true, kOnlyDepth>)(triples + 3 * pitch_ * down_.low[y],
                                    triples + 3 * pitch_ * down_.high[y], down_.weight[y], shift,
                                    scale, sources, narrow, narrow + sources, narrow + 2 * sources);
    if (sources == size) return {narrow, narrow + size, narrow + 2 * size};
    for (int c = kOnlyDepth ? 2 : 0; c < 3; ++c)
      stretch(narrow + c * sources, across_, wide + c * size);
    return {wide, wide + size, wide + 2 * size};
  }

 private:
  const int64_t pitch_;
  const Axis &down_, &across_;
  std::vector<float> cells_;
};

void judge_sources(const PointMap& map, int64_t y, int64_t size, int32_t* __restrict valid) {
  const float *points = map.points + 3 * map.pitch * y, shift = map.shift;
  for (int64_t i = 0; i < size; ++i) valid[i] = points[3 * i + 2] + shift > 0;
  if (!map.chances) return;
  const float* chances = map.chances + map.pitch * y;
  for (int64_t i = 0; i < size; ++i) valid[i] &= chances[i] > 0.5f;
}

// Leaves in `kept` the pixels whose values stay.
template <bool kProject>
void put_points(Planes from, const float* rays, float row_ray, int32_t keep_all, int64_t size,
                int32_t* __restrict kept, float* __restrict points, float* __restrict depth,
                uint8_t* __restrict mask) {
  for (int64_t i = 0; i < size; ++i) {
    const float z = from.z[i];
    const float x = kProject ? z * rays[i] : from.x[i], y = kProject ? z * row_ray : from.y[i];
    const int32_t valid = kept[i] & (z > 0) & (z < kInfinity) & (std::fabs(x) < kInfinity) &
                          (std::fabs(y) < kInfinity);
    const int32_t keep = valid | keep_all;
    mask[i] = valid, kept[i] = keep;
    points[3 * i] = keep ? x : kInfinity, points[3 * i + 1] = keep ? y : kInfinity;
    points[3 * i + 2] = depth[i] = keep ? z : kInfinity;
  }
}

void put_normals(Planes from, const int32_t* kept, int64_t size, float* __restrict normals) {
  for (int64_t i = 0; i < size; ++i) {
    const float x = from.x[i], y = from.y[i], z = from.z[i];
    const float length = std::sqrt(x * x + y * y + z * z), inverse = 1 / max(length, kShortest);
    const int32_t keep = kept[i] & (length < kInfinity);
    normals[3 * i] = keep ? x * inverse : 0, normals[3 * i + 1] = keep ? y * inverse : 0;
    normals[3 * i + 2] = keep ? z * inverse : 0;
  }
}

}  // namespace

void finish_rows(const PointMap& map, const Axis& down, const Axis& across, int64_t top,
                 int64_t rows, const Finished& out) {
  const DefaultRounding rounding;
  const int64_t size = across.size;
  const bool same_width = across.sources == size;
  RowResizer resizer(map.pitch, down, across);
  std::vector<int32_t> valid(across.sources), kept(size);
  std::vector<float> normals(out.half_normals ? 3 * size : 0);
  for (int64_t y = top, at = 0; y < top + rows; ++y, at += size) {
    judge_sources(map, down.nearest[y], across.sources, (same_width ? kept : valid).data());
    if (!same_width)
      for (int64_t i = 0; i < size; ++i) kept[i] = valid[across.nearest[i]];
    const Planes points = out.project ? resizer.row<true>(map.points, y, map.shift, map.scale)
                                      : resizer.row<false>(map.points, y, map.shift, map.scale);
    (out.project ? put_points<true> : put_points<false>)(points, across.ray, down.ray[y],
                                                         !out.apply_mask, size, kept.data(),
                                                         out.points + 3 * at, out.depth + at,
                                                         out.mask + at);
    if (!map.normals) continue;
    // Adding minus zero changes no value, not even a zero's sign.
    put_normals(resizer.row<false>(map.normals, y, -0.0f, 1), kept.data(), size,
                out.half_normals ? normals.data() : out.normals + 3 * at);
    if (!out.half_normals) continue;
    uint16_t* halves = out.half_normals + 3 * at;
    for (int64_t i = 0; i < 3 * size; ++i) halves[i] = half_bits(normals[i]);
  }
}

// Positive floats are ordered as their bits are. A sample brackets the median, so that one pass
// counts the depths below the bracket and gathers the few within it.
Statistics depth_statistics(const float* depth, const uint8_t* mask, int64_t size) {
  constexpr int64_t kSamples = 1 << 14, kMargin = 256, kRun = 64;
  const uint32_t* bits = reinterpret_cast<const uint32_t*>(depth);
  std::vector<uint32_t> some;
  auto ranked = [&](int64_t rank) {
    std::nth_element(some.begin(), some.begin() + rank, some.end());
    return some[rank];
  };
  for (int64_t i = 0; i < size; i += size / kSamples | 1)
    if (mask[i]) some.push_back(bits[i]);
  const int64_t middle = some.size() / 2;
  uint32_t low = 0, high = UINT32_MAX;
  if (middle > kMargin) low = ranked(middle - kMargin), high = ranked(middle + kMargin);
  // If the sample has misled, a second pass gathers them all.
  for (;; low = 0, high = UINT32_MAX) {
    int64_t count = 0, below = 0;
    uint32_t least = UINT32_MAX, most = 0, run[kRun];
    some.clear();
    for (int64_t first = 0; first < size; first += kRun) {
      const int64_t stop = std::min(first + kRun, size);
      uint32_t marked = 0, under = 0, inside = 0;
      for (int64_t i = first; i < stop; ++i) {
        const uint32_t valid = mask[i] != 0, value = bits[i];
        marked += valid, under += valid & (value < low);
        inside |= valid & (value - low <= high - low);
        least = std::min(least, value | (valid - 1)), most = std::max(most, value & -valid);
      }
      count += marked, below += under;
      if (!inside) continue;
      int found = 0;
      for (int64_t i = first; i < stop; ++i)
        run[found] = bits[i], found += (mask[i] != 0) & (bits[i] - low <= high - low);
      some.insert(some.end(), run, run + found);
    }
    if (!count) return {};
    const int64_t lower = (count - 1) / 2 - below, upper = count / 2 - below;
    if (lower < 0 || upper >= int64_t(some.size())) continue;
    auto as_float = [](uint32_t value) { return load<float>(&value); };
    return {count, as_float(least), as_float(most), as_float(ranked(lower)),
            as_float(ranked(upper))};
  }
}

}  // namespace bpk::BOUNDPACK_ISA::serving
