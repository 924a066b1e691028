// Smooth filling of holes before a wavelet transform: average what is known down a pyramid, then
// interpolate back up, relaxing the filled cells at each level.
#include "block.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

struct Plane {
  int64_t height = 0, width = 0;
  float *value, *known;  // `known` is 1 or 0, and unknown values start as 0
  Scratch memory;

  void resize(int64_t new_height, int64_t new_width) {
    height = new_height, width = new_width;
    value = memory.reserve<float>(2 * height * width), known = value + height * width;
  }
  int64_t row(int64_t y) const { return std::clamp<int64_t>(y, 0, height - 1) * width; }
};

void shrink(const Plane& fine, Plane& coarse) {
  coarse.resize(ceil_div(fine.height, 2), ceil_div(fine.width, 2));
  for (int64_t y = 0; y < coarse.height; ++y) {
    const int64_t top = fine.row(2 * y), bottom = fine.row(2 * y + 1);
    const float* __restrict values = fine.value, * __restrict known = fine.known;
    float* __restrict value = &coarse.value[coarse.row(y)], * __restrict seen =
                                                                &coarse.known[coarse.row(y)];
    auto average = [&](int64_t x, int64_t left, int64_t right) {
      auto four = [&](const float* c) {
        return (c[top + left] + c[top + right]) + (c[bottom + left] + c[bottom + right]);
      };
      const float count = four(known);
      value[x] = four(values) / std::max(count, 1.0f);
      seen[x] = std::min(count, 1.0f);
    };
    for (int64_t x = 0, pairs = fine.width / 2; x < pairs; ++x) average(x, 2 * x, 2 * x + 1);
    if (fine.width % 2) average(coarse.width - 1, fine.width - 1, fine.width - 1);
  }
}

// Sets the unknown cells of row y to guess(x).
template <class Guess>
void fill_row(Plane& plane, int64_t y, Guess guess) {
  float* __restrict value = &plane.value[plane.row(y)];
  const float* __restrict known = &plane.known[plane.row(y)];
  for (int64_t x = 0, width = plane.width; x < width; ++x) {
    const float guessed = guess(x), old = value[x];
    value[x] = known[x] > 0 ? old : guessed;
  }
}

void enlarge(const Plane& coarse, Plane& fine, bool relax) {
  Scratch blend_memory, line_memory;
  float* __restrict blend = blend_memory.reserve<float>(fine.width + 3) + 1;
  float* __restrict line = line_memory.reserve<float>(fine.width + 1);
  auto blend_rows = [&](const Plane& plane, auto mixture) {
    for (int64_t x = 0, width = plane.width; x < width; ++x) blend[x] = mixture(x);
    blend[-1] = blend[0], blend[plane.width] = blend[plane.width - 1];
  };
  for (int64_t y = 0; y < fine.height; ++y) {
    const float* near = &coarse.value[coarse.row(y / 2)];
    const float* far = &coarse.value[coarse.row(y / 2 + (y % 2 ? 1 : -1))];
    blend_rows(coarse, [&](int64_t x) { return 0.75f * near[x] + 0.25f * far[x]; });
    for (int64_t x = 0, width = coarse.width; x < width; ++x) {
      line[2 * x] = 0.75f * blend[x] + 0.25f * blend[x - 1];
      line[2 * x + 1] = 0.75f * blend[x] + 0.25f * blend[x + 1];
    }
    fill_row(fine, y, [&](int64_t x) { return line[x]; });
  }
  if (relax)
    for (int64_t y = 0; y < fine.height; ++y) {
      const float *above = &fine.value[fine.row(y - 1)], *here = &fine.value[fine.row(y)],
                  *below = &fine.value[fine.row(y + 1)];
      blend_rows(fine, [&](int64_t x) { return above[x] + here[x] + below[x]; });
      fill_row(fine, y,
               [&](int64_t x) { return (blend[x - 1] + blend[x] + blend[x + 1]) * (1.0f / 9); });
    }
}

}  // namespace

void inpaint(Cells<int32_t> values, Cells<const uint8_t> holes) {
  const int64_t height = values.shape[2], width = values.shape[3];
  std::vector<Plane> pyramid(1 + bit_length(std::max(height, width) - 1));
  Plane& plane = pyramid[0];
  plane.resize(height, width);
  each_row({values.shape[0], values.shape[1], 1, 1}, [&](int64_t b, int64_t z, int64_t) {
    for (int64_t y = 0; y < height; ++y) {
      const int32_t* __restrict row = values.row(b, z, y);
      const uint8_t* __restrict hole = holes.row(b, z, y);
      float* __restrict value = &plane.value[y * width], * __restrict known =
                                                             &plane.known[y * width];
      for (int64_t x = 0; x < width; ++x)
        known[x] = float(!hole[x]), value[x] = known[x] * float(row[x]);
    }
    for (size_t level = 1; level < pyramid.size(); ++level)
      shrink(pyramid[level - 1], pyramid[level]);
    if (pyramid.back().known[0] == 0) return;
    for (size_t level = pyramid.size() - 1; level > 0; --level)
      enlarge(pyramid[level], pyramid[level - 1], level > 1);
    for (int64_t y = 0; y < height; ++y) {
      int32_t* __restrict row = values.row(b, z, y);
      const float* __restrict value = &plane.value[y * width];
      // Known values are below 2^24, so they come back unchanged.
      for (int64_t x = 0; x < width; ++x) row[x] = int32_t(value[x]);
    }
  });
}

}  // namespace bpk::BOUNDPACK_ISA
