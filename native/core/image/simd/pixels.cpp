// Turns an image's latent grids into pixels.
#include <algorithm>

#include "layers.hpp"

namespace bpk::BOUNDPACK_ISA::image {
namespace {

constexpr int kMargin = 3;

// Four taps, or with `kMirrored` seven, of which the outer three on each side weigh alike.
template <bool kMirrored>
class Filter {
 public:
  Filter(const int32_t* taps, int shift) : half_(splat(1 << shift >> 1)), shift_(splat(shift)) {
    if (kMirrored)
      EACH(i, 4) words_[i] = splat(word_of(taps[i], i ? taps[i] : 0));
    else
      EACH(i, 2) words_[i] = splat(word_of(taps[2 * i], taps[2 * i + 1]));
  }

  // at(tap) points to the cells that a tap takes. A mirrored filter's run from -3 to 3.
  template <class At>
  INLINE Shorts operator()(At at) const {
    Widened sums{half_, half_};
    EACH(i, kMirrored ? 4 : 2) {
      const Widened both = paired(load<Shorts>(at(kMirrored ? -i : 2 * i)),
                                  load<Shorts>(at(kMirrored ? i : 2 * i + 1)));
      sums.low += multiply_pairs(both.low, words_[i]);
      sums.high += multiply_pairs(both.high, words_[i]);
    }
    return saturated({sums.low >> shift_, sums.high >> shift_});
  }

 private:
  Ints words_[4]{}, half_, shift_;
};

// Where the doubling filter's taps lie, towards the side that the output is on.
constexpr int kReaches[] = {0, 1, -1, 2};

// Repeats the end cells into the margins, and returns where the first cell is.
const int16_t* padded(const int16_t* row, int width, int16_t scale, std::vector<int16_t>& room) {
  room.resize(width + 2 * kMargin + kShorts);
  int16_t* __restrict cells = &room[kMargin];
  for (int x = 0; x < width; ++x) cells[x] = row[x] * scale;
  EACH(i, kMargin) cells[-1 - i] = cells[0], cells[width + i] = cells[width - 1];
  return cells;
}

// The last eight rows that `make` has filled, which is all that a vertical filter reaches.
template <class Make>
class Rows {
 public:
  Rows(int height, int width, Make make)
      : height_(height), pitch_(width + 2 * kShorts), cells_(8 * pitch_), make_(make) {}
  const int16_t* operator()(int y) {
    y = std::clamp(y, 0, height_ - 1);
    for (; made_ <= y; ++made_) make_(made_, &cells_[made_ % 8 * pitch_]);
    return &cells_[y % 8 * pitch_];
  }

 private:
  int height_, pitch_, made_ = 0;
  std::vector<int16_t> cells_;
  Make make_;
};

INLINE uint8_t level_of(int16_t color) { return std::clamp((color * 255 + 2048) >> 12, 0, 255); }

template <int kChannels>
void put_packed(const int16_t* const* colors, int64_t width, uint8_t* __restrict to) {
  const int16_t *red = colors[0], *green = colors[1], *blue = colors[2];
  for (int64_t x = 0; x < width; ++x, to += kChannels) {
    to[0] = level_of(red[x]), to[1] = level_of(green[x]), to[2] = level_of(blue[x]);
    if (kChannels == 4) to[3] = 255;
  }
}

void put_row(const int16_t* const* colors, Cells<uint8_t> out, int y) {
  const int64_t width = out.shape[2], channels = out.shape[3], step = out.stride[2];
  uint8_t* to = out.data + y * out.stride[1];
  if (step == channels && out.stride[3] == 1 && (channels == 3 || channels == 4))
    return (channels == 3 ? put_packed<3> : put_packed<4>)(colors, width, to);
  for (int c = 0; c < channels; ++c, to += out.stride[3])
    for (int64_t x = 0; x < width; ++x) to[x * step] = c < 3 ? level_of(colors[c][x]) : 255;
}

}  // namespace

void prefilter(const int32_t* taps, int shift, Plane grid, Plane out) {
  const int width = grid.width;
  if (!taps) {
    for (int i = 0; i < grid.height * width; ++i) out.cells[i] = grid.cells[i] * (1 << kLatentBits);
    return;
  }
  const Filter<true> filter(taps, shift);
  std::vector<int16_t> room;
  Rows rows(grid.height, width, [&room, filter, grid, width](int y, int16_t* to) {
    const int16_t* from = padded(grid.row(y), width, 1 << kLatentBits, room);
    for (int x = 0; x < width; x += kShorts)
      store(to + x, filter([=](int tap) { return from + x + tap; }));
  });
  for (int y = 0; y < out.height; ++y) {
    const int16_t* near[7];
    for (int i = 0; i < 7; ++i) near[i] = rows(y + i - 3);
    for (int x = 0; x < width; x += kShorts)
      store_at_most(out.row(y) + x, filter([&](int tap) { return near[3 + tap] + x; }), width - x);
  }
}

void upsample(const int32_t* taps, int shift, Plane in, Plane out) {
  const Filter<false> filter(taps, shift);
  std::vector<int16_t> room;
  Rows rows(in.height, 2 * in.width, [&room, filter, in](int y, int16_t* to) {
    const int16_t* from = padded(in.row(y), in.width, 1, room);
    for (int x = 0; x < in.width; x += kShorts)
      interleave(filter([=](int tap) { return from + x - kReaches[tap]; }),
                 filter([=](int tap) { return from + x + kReaches[tap]; }), to + 2 * x);
  });
  for (int y = 0; y < out.height; ++y) {
    const int16_t* near[4];
    for (int i = 0; i < 4; ++i) near[i] = rows(y / 2 + (y % 2 ? 1 : -1) * kReaches[i]);
    for (int x = 0; x < out.width; x += kShorts)
      store_at_most(out.row(y) + x, filter([&](int tap) { return near[tap] + x; }), out.width - x);
  }
}

void synthesize(const Model& model, const Plane* planes, int first, int left, Cells<uint8_t> out) {
  const int height = planes[0].height, width = planes[0].width,
            channels = model.architecture.channels;
  const int stop = first + out.shape[1], pitch = width + 2 + kBatch;
  int halo = model.architecture.refinements;
  const int top = std::max(first - halo, 0), rows = std::min(stop + halo, height) - top;
  std::vector<int16_t> before(rows * channels * pitch), after(before.size());
  auto line = [&](std::vector<int16_t>& stage, int y, int channel) {
    return &stage[((std::clamp(y, 0, height - 1) - top) * channels + channel) * pitch + 1];
  };
  auto pad = [&](int y) {
    for (int c = 0; c < channels; ++c) {
      int16_t* cells = line(after, y, c);
      cells[-1] = cells[0], cells[width] = cells[width - 1];
    }
  };
  Batch inputs, hidden;
  Widened bypassed[3][kRuns]{};
  int16_t tail[kMaxWidth][kBatch]{};
  const int count = model.only(kHidden).inputs;
  for (int y = top; y < top + rows; pad(y++)) {
    const int16_t* from[kMaxWidth];
    for (int c = 0; c < count; ++c) from[c] = planes[c].row(y);
    int16_t* const to = line(after, y, 0);
    for (int x = 0; x < width; x += kBatch) {
      if (x + kBatch <= width) {
        inputs.fill(count, [&](int c) { return from[c] + x; });
      } else {
        for (int c = 0; c < count; ++c) std::copy_n(from[c] + x, width - x, tail[c]);
        inputs.fill(count, [&](int c) { return tail[c]; });
      }
      apply_in_twos(model.only(kHidden), inputs,
                    [&](size_t pair, int run, Widened one, Widened next) {
                      hidden.pairs[pair][run] = paired(saturated(one, 0), saturated(next, 0));
                    });
      apply(model.only(kColorBypass), inputs,
            [&](int c, int run, Widened sums) { bypassed[c][run] = sums; });
      apply(model.only(kColor), hidden, [&](int c, int run, Widened sums) {
        store(to + c * pitch + x + run * kShorts, saturated(sums + bypassed[c][run]));
      });
    }
  }
  for (const Layer& refinement : model.layers[kRefine]) {
    before.swap(after), --halo;
    for (int y = std::max(first - halo, 0); y < std::min(stop + halo, height); pad(y++)) {
      const int16_t* window[27];
      for (int i = 0; i < 9 * channels; ++i)
        window[i] = line(before, y + i / 3 % 3 - 1, i / 9) + i % 3 - 1;
      int16_t* const to = line(after, y, 0);
      for (int x = 0; x < width; x += kBatch) {
        inputs.fill(9 * channels, [&](int i) { return window[i] + x; });
        apply(refinement, inputs, [&](int c, int run, Widened sums) {
          store(to + c * pitch + x + run * kShorts,
                saturated(sums + inputs.half((9 * c + 4) / 2, c % 2, run), 0));
        });
      }
    }
  }
  for (int y = first; y < stop; ++y) {
    const int16_t* colors[3];
    for (int c = 0; c < 3; ++c) colors[c] = line(after, y, std::min(c, channels - 1)) + left;
    put_row(colors, out, y - first);
  }
}

}  // namespace bpk::BOUNDPACK_ISA::image
