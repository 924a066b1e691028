// Turns an image's latent grids into pixels.
#include <algorithm>

#include "image.hpp"

namespace BOUNDPACK_ISA::image {
namespace {

constexpr int kMargin = 3;

// These loops are plain enough for the compiler to vectorise.
INLINE int32_t rounded(int32_t sum, int shift) {
  return std::clamp((sum + (1 << shift >> 1)) >> shift, -kPeak, kPeak);
}

// Repeats the end cells into the margins, and returns where the first cell is.
const int32_t* padded(const int32_t* row, int width, int scale, std::vector<int32_t>& room) {
  room.resize(width + 2 * kMargin);
  for (int x = 0; x < width; ++x) room[kMargin + x] = row[x] * scale;
  std::fill_n(&room[0], kMargin, room[kMargin]);
  std::fill_n(&room[kMargin + width], kMargin, room[kMargin + width - 1]);
  return &room[kMargin];
}

// The last eight rows that `make` has filled, which is all that a vertical filter reaches.
template <class Make>
class Rows {
 public:
  Rows(int height, int pitch, Make make)
      : cells_(8 * pitch), height_(height), pitch_(pitch), make_(make) {}
  const int32_t* operator()(int y) {
    y = std::clamp(y, 0, height_ - 1);
    for (; made_ <= y; ++made_) make_(made_, &cells_[made_ % 8 * pitch_]);
    return &cells_[y % 8 * pitch_];
  }

 private:
  std::vector<int32_t> cells_;
  int height_, pitch_, made_ = 0;
  Make make_;
};

}  // namespace

void prefilter(const int32_t* taps, int shift, Plane grid, Plane out) {
  const int width = grid.width;
  if (!taps) {
    for (int i = 0; i < grid.height * width; ++i) out.cells[i] = grid.cells[i] * (1 << kLatentBits);
    return;
  }
  const int32_t a = taps[0], b = taps[1], c = taps[2], d = taps[3];
  std::vector<int32_t> room;
  Rows rows(grid.height, width, [&](int y, int32_t* __restrict to) {
    const int32_t* p = padded(grid.row(y), width, 1 << kLatentBits, room);
    for (int x = 0; x < width; ++x)
      to[x] = rounded(a * p[x] + b * (p[x - 1] + p[x + 1]) + c * (p[x - 2] + p[x + 2]) +
                          d * (p[x - 3] + p[x + 3]),
                      shift);
  });
  for (int y = 0; y < out.height; ++y) {
    const int32_t* r[7];
    for (int i = 0; i < 7; ++i) r[i] = rows(y + i - 3);
    int32_t* __restrict to = out.row(y);
    for (int x = 0; x < width; ++x)
      to[x] = rounded(
          a * r[3][x] + b * (r[2][x] + r[4][x]) + c * (r[1][x] + r[5][x]) + d * (r[0][x] + r[6][x]),
          shift);
  }
}

void upsample(const int32_t* taps, int shift, Plane in, Plane out) {
  const int32_t a = taps[0], b = taps[1], c = taps[2], d = taps[3];
  const int half = in.width, width = out.width;
  std::vector<int32_t> room;
  Rows rows(in.height, 2 * half, [&](int y, int32_t* __restrict to) {
    const int32_t* p = padded(in.row(y), half, 1, room);
    for (int64_t x = 0; x < half; ++x) {
      to[2 * x] = rounded(a * p[x] + b * p[x - 1] + c * p[x + 1] + d * p[x - 2], shift);
      to[2 * x + 1] = rounded(a * p[x] + b * p[x + 1] + c * p[x - 1] + d * p[x + 2], shift);
    }
  });
  for (int y = 0; y < out.height; ++y) {
    const int side = y % 2 ? 1 : -1, at = y / 2;
    const int32_t *p = rows(at), *q = rows(at + side), *r = rows(at - side),
                  *s = rows(at + 2 * side);
    int32_t* __restrict to = out.row(y);
    for (int x = 0; x < width; ++x)
      to[x] = rounded(a * p[x] + b * q[x] + c * r[x] + d * s[x], shift);
  }
}

void synthesize(const std::vector<Layer>& layers, const std::vector<Plane>& planes, int first,
                Cells<uint8_t> out) {
  const int height = planes[0].height, width = planes[0].width, channels = layers[1].outputs;
  const int stop = first + out.shape[1], pitch = width + 2 + kBatch;
  int halo = layers.size() - 3;
  const int top = std::max(first - halo, 0), rows = std::min(stop + halo, height) - top;
  std::vector<int32_t> before(rows * channels * pitch), after(before.size());
  auto line = [&](std::vector<int32_t>& stage, int y, int channel) {
    return &stage[((std::clamp(y, 0, height - 1) - top) * channels + channel) * pitch + 1];
  };
  auto pad = [&](int y) {
    for (int c = 0; c < channels; ++c) {
      int32_t* cells = line(after, y, c);
      cells[-1] = cells[0], cells[width] = cells[width - 1];
    }
  };
  Batch tail{}, hidden, bypassed;
  for (int y = top; y < top + rows; pad(y++))
    for (int x = 0; x < width; x += kBatch) {
      const bool whole = x + kBatch <= width;
      for (size_t c = 0; !whole && c < planes.size(); ++c)
        std::copy_n(planes[c].row(y) + x, width - x, tail.rows[c]);
      auto input = [&](int c) -> const int32_t* {
        return whole ? planes[c].row(y) + x : tail.rows[c];
      };
      apply(layers[0], input,
            [&](int c, int at, Ints sums) { store(hidden.rows[c] + at, saturated(sums, 0)); });
      apply(layers[2], input,
            [&](int c, int at, Ints sums) { store(bypassed.rows[c] + at, sums); });
      apply(
          layers[1], [&](int c) { return hidden.rows[c]; },
          [&](int c, int at, Ints sums) {
            store(line(after, y, c) + x + at, saturated(sums + load(bypassed.rows[c] + at)));
          });
    }
  for (size_t number = 3; number < layers.size(); ++number) {
    before.swap(after), --halo;
    for (int y = std::max(first - halo, 0); y < std::min(stop + halo, height); pad(y++)) {
      const int32_t* window[27];
      int32_t* to[3];
      for (int i = 0; i < 9 * channels; ++i)
        window[i] = line(before, y + i / 3 % 3 - 1, i / 9) + i % 3 - 1;
      for (int c = 0; c < channels; ++c) to[c] = line(after, y, c);
      for (int x = 0; x < width; x += kBatch)
        apply(
            layers[number], [&](int i) { return window[i] + x; },
            [&](int c, int at, Ints sums) {
              store(to[c] + x + at, saturated(sums + load(window[9 * c + 4] + x + at), 0));
            });
    }
  }
  const int64_t shown = out.shape[2], step = out.stride[2];
  for (int y = first; y < stop; ++y)
    for (int c = 0; c < out.shape[3]; ++c) {
      const int32_t* from = line(after, y, std::min(c, channels - 1));
      uint8_t* to = out.data + (y - first) * out.stride[1] + c * out.stride[3];
      for (int64_t x = 0; x < shown; ++x)
        to[x * step] = c == 3 ? 255 : std::clamp((from[x] * 255 + 2048) >> 12, 0, 255);
    }
}

}  // namespace BOUNDPACK_ISA::image
