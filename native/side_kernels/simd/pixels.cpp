// Converts between pixel formats. A row is split into planes, mixed and merged while it is in the
// cache, by loops that the compiler vectorises. tensor/gpu_conversion.py does the same arithmetic.
#include "pixels.hpp"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "kernels/simd/lanes.hpp"

namespace bpk::BOUNDPACK_ISA::pixels {

using namespace bpk::pixels;

namespace {

template <class T, class... Planes>
void deinterleave(const T* __restrict cells, int64_t size, Planes* __restrict... planes) {
  for (int64_t i = 0; i < size; ++i) {
    const T* cell = cells + sizeof...(planes) * i;
    ((planes[i] = *cell++), ...);
  }
}

template <class T, class... Planes>
void interleave(T* __restrict cells, int64_t size, const Planes* __restrict... planes) {
  for (int64_t i = 0; i < size; ++i) {
    T* cell = cells + sizeof...(planes) * i;
    ((*cell++ = planes[i]), ...);
  }
}

// Aligned rows, with spare cells at either end.
template <class T>
class Scratch {
 public:
  Scratch(int rows, int64_t size) : pitch_((size + 127) & -64), cells_(rows * pitch_ + 128) {}
  T* operator[](int row) {
    const uintptr_t first = reinterpret_cast<uintptr_t>(cells_.data() + 64) & ~uintptr_t{63};
    return reinterpret_cast<T*>(first) + row * pitch_;
  }

 private:
  const int64_t pitch_;
  std::vector<T> cells_;
};

template <class T>
using Channels = std::array<const T*, 4>;  // red, green, blue, alpha; or luma, Cb, Cr, alpha

template <class T>
class FrameRows {
 public:
  FrameRows(const Frame& frame, const Conversion& job)
      : frame_(frame), width_(job.width), pairs_((job.width + 1) / 2), own_(6, job.width) {
    std::fill_n(own_[3], width_, T(job.opaque));
  }

  // Of the formats with chroma, only the luma. They last until the next read.
  Channels<T> read(int64_t y) {
    const T* cells = row(0, y);
    T *a = own_[0], *b = own_[1], *c = own_[2], *alpha = own_[3];
    switch (frame_.format) {
      case Format::kRgb:
        deinterleave(cells, width_, a, b, c);
        break;
      case Format::kRgba:
        deinterleave(cells, width_, a, b, c, alpha);
        break;
      case Format::kBgra:
        deinterleave(cells, width_, c, b, a, alpha);
        break;
      case Format::kYuyv:
        deinterleave(cells, width_, a, b);
        break;
      case Format::kPlanarRgb:
        return {cells, row(1, y), row(2, y), alpha};
      default:
        return {cells, cells, cells, alpha};
    }
    return {a, b, c, alpha};
  }

  std::array<const T*, 2> read_chroma(int64_t y) {
    const bool is_packed = frame_.format == Format::kYuyv;
    if (is_packed) deinterleave(row(0, y), width_, own_[4], own_[2]);
    deinterleave<T>(is_packed ? own_[2] : row(1, y), pairs_, own_[4], own_[5]);
    return {own_[4], own_[5]};
  }

  // Where to make a channel before it is written.
  T* room(int channel, int64_t y) {
    const bool is_plane = frame_.format == Format::kPlanarRgb ||
                          (!channel && (frame_.format == Format::kGrey || has_chroma_plane()));
    return is_plane ? row(channel, y) : own_[channel];
  }

  void write(int64_t y, const Channels<T>& from) {
    const auto [a, b, c, alpha] = from;
    T* cells = row(0, y);
    switch (frame_.format) {
      case Format::kRgb:
        return interleave(cells, width_, a, b, c);
      case Format::kRgba:
        return interleave(cells, width_, a, b, c, alpha);
      case Format::kBgra:
        return interleave(cells, width_, c, b, a, alpha);
      case Format::kYuyv:
        interleave(own_[4], pairs_, b, c);
        return interleave(cells, width_, a, own_[4]);
      default:
        for (int plane = 0; plane < (frame_.format == Format::kPlanarRgb ? 3 : 1); ++plane)
          if (from[plane] != row(plane, y)) std::copy_n(from[plane], width_, row(plane, y));
        if (has_chroma_plane() && b) interleave(row(1, chroma_row(y)), pairs_, b, c);
    }
  }

 private:
  T* row(int plane, int64_t y) const {
    return reinterpret_cast<T*>(frame_.planes[plane] + y * frame_.pitches[plane]);
  }
  bool has_chroma_plane() const {
    return frame_.format == Format::kNv12 || frame_.format == Format::kNv16;
  }
  int64_t chroma_row(int64_t y) const { return frame_.format == Format::kNv12 ? y / 2 : y; }

  const Frame& frame_;
  const int64_t width_, pairs_;
  Scratch<T> own_;
};

// Levels are raised by kRaised bits, and their products with weights keep kFraction bits.
template <class T>
struct Fixed;
template <>
struct Fixed<uint8_t> {
  using Raised = uint16_t;
  using Signed = int16_t;
  static constexpr int kRaised = 7, kFraction = 5;
  static INLINE Signed product(Signed a, Signed b) { return ((a * b >> 14) + 1) >> 1; }
};
template <>
struct Fixed<uint16_t> {
  using Raised = uint32_t;
  using Signed = int32_t;
  static constexpr int kRaised = 14, kFraction = 11;
  static INLINE Signed product(Signed a, Signed b) { return int64_t(a) * b >> 32; }
};

template <class Raised>
INLINE Raised mean(Raised a, Raised b) {
  return Raised(a + b) >> 1;  // the sum fits, and saying so keeps the lanes narrow
}

// Every filter takes half of one place, and a quarter each of two.
using Taps = std::array<int64_t, 3>;

Taps clamped(Taps taps, int64_t size) {
  for (int64_t& it : taps) it = std::clamp<int64_t>(it, 0, size - 1);
  return taps;
}

constexpr Taps chroma_for_pixel(Siting siting, int64_t at) {
  const int64_t own = at / 2, odd = at % 2;
  if (siting == Siting::kEveryPixel) return {at, at, at};
  if (siting == Siting::kBetween) return {own, own, own + 2 * odd - 1};
  return siting == Siting::kOnFirst ? Taps{own, own + odd, own + odd} : Taps{own, own, own};
}

constexpr Taps pixels_for_chroma(Siting siting, int64_t at) {
  if (siting == Siting::kEveryPixel) return {at, at, at};
  return {2 * at, siting == Siting::kOnFirst ? 2 * at - 1 : 2 * at + 1, 2 * at + 1};
}

template <class Raised>
INLINE Raised filtered(const Raised* row, Taps taps) {
  const Raised rest = taps[1] == taps[2] ? row[taps[1]] : mean(row[taps[1]], row[taps[2]]);
  return taps[0] == taps[1] && taps[0] == taps[2] ? rest : mean(row[taps[0]], rest);
}

template <Siting kSiting, class Raised>
void spread(Raised* __restrict chroma, int64_t pairs, Raised* __restrict out) {
  chroma[-1] = chroma[0], chroma[pairs] = chroma[pairs - 1];
  for (int64_t i = 0; i < pairs; ++i) {
    out[2 * i] = filtered(chroma + i, chroma_for_pixel(kSiting, 0));
    out[2 * i + 1] = filtered(chroma + i, chroma_for_pixel(kSiting, 1));
  }
}

template <Siting kSiting, class Raised>
void gather(Raised* __restrict row, int64_t size, Raised* __restrict out) {
  row[-1] = row[0], row[size] = row[size - 1];
  for (int64_t i = 0; i < (size + 1) / 2; ++i)
    out[i] = filtered(row + 2 * i, pixels_for_chroma(kSiting, 0));
}

// The last few rows of some planes.
template <class Raised>
class RowCache {
 public:
  RowCache(int planes, int rows, int64_t size)
      : planes_(planes), held_(rows, -1), rows_(planes * rows, size) {}

  // Calls `make` to fill the row, unless it is held.
  template <class Make>
  void require(int64_t y, Make make) {
    if (std::exchange(held_[y % held_.size()], y) != y) make();
  }
  Raised* operator()(int plane, int64_t y) { return rows_[y % held_.size() * planes_ + plane]; }

  // Of rows that are held. The result is one of them, or else `room`.
  Raised* blended(int plane, Taps rows, int64_t size, Raised* __restrict room) {
    Raised *a = (*this)(plane, rows[0]), *b = (*this)(plane, rows[1]), *c = (*this)(plane, rows[2]);
    if (a == b && a == c) return a;
    for (int64_t i = 0; i < size; ++i) room[i] = mean(a[i], mean(b[i], c[i]));
    return room;
  }

 private:
  const int planes_;
  std::vector<int64_t> held_;
  Scratch<Raised> rows_;
};

template <class T>
class Mixer {
  using Raised = typename Fixed<T>::Raised;
  using Signed = typename Fixed<T>::Signed;
  using Planes = std::array<const Raised*, 3>;

 public:
  explicit Mixer(const Conversion& job)
      : job_(job),
        width_(job.width),
        pairs_((job.width + 1) / 2),
        source_(job.source, job),
        target_(job.target, job),
        chroma_(2, 2, pairs_),
        pixels_(3, halves_rows(job.target) ? 3 : 1, width_),
        own_(4, width_) {}

  void convert(int64_t y) {
    const Matrix& matrix = *job_.matrix;
    const bool has_chroma = job_.target.across != Siting::kEveryPixel;
    load(y);
    Channels<T> made = {nullptr, nullptr, nullptr, alpha_};
    const int count = has_chroma || job_.target.format == Format::kGrey ? 1 : 3;
    for (int c = 0; c < count; ++c)
      made[c] =
          mix({pixels_(0, y), pixels_(1, y), pixels_(2, y)}, matrix[c], width_, target_.room(c, y));
    if (has_chroma && !(halves_rows(job_.target) && y % 2)) {
      const Planes planes = gathered(halves_rows(job_.target) ? y / 2 : y);
      for (int c : {1, 2}) made[c] = mix(planes, matrix[c], pairs_, target_.room(c, y));
    }
    target_.write(y, made);
  }

 private:
  static bool halves_rows(const Frame& frame) { return frame.down != Siting::kEveryPixel; }

  static void raise(const T* __restrict levels, int64_t size, Raised* __restrict out) {
    for (int64_t i = 0; i < size; ++i) out[i] = Raised(levels[i]) << Fixed<T>::kRaised;
  }

  static T* mix(Planes from, std::array<int32_t, 4> row, int64_t size, T* __restrict out) {
    const Signed first = row[0], second = row[1], third = row[2], offset = row[3];
    constexpr Signed kMost = std::numeric_limits<T>::max();
    for (int64_t i = 0; i < size; ++i) {
      const Signed sum = Fixed<T>::product(from[0][i], first) +
                         Fixed<T>::product(from[1][i], second) +
                         Fixed<T>::product(from[2][i], third) + offset;
      out[i] = min(max(Signed(sum >> Fixed<T>::kFraction), Signed(0)), kMost);
    }
    return out;
  }

  // Puts a row of the source in `pixels_`, with all three channels for each pixel.
  void load(int64_t y) {
    pixels_.require(y, [&] {
      const Channels<T> levels = source_.read(y);
      const bool has_chroma = job_.source.across != Siting::kEveryPixel;
      alpha_ = levels[3];
      for (int c = 0; c < (has_chroma ? 1 : 3); ++c) raise(levels[c], width_, pixels_(c, y));
      if (has_chroma) load_chroma(y);
    });
  }

  void load_chroma(int64_t y) {
    const Frame& frame = job_.source;
    const int64_t height = halves_rows(frame) ? (job_.height + 1) / 2 : job_.height;
    const Taps rows = clamped(chroma_for_pixel(frame.down, y), height);
    for (int64_t row : rows)
      chroma_.require(row, [&] {
        const auto levels = source_.read_chroma(row);
        for (int c : {0, 1}) raise(levels[c], pairs_, chroma_(c, row));
      });
    const auto across = frame.across == Siting::kBetween   ? spread<Siting::kBetween, Raised>
                        : frame.across == Siting::kOnFirst ? spread<Siting::kOnFirst, Raised>
                                                           : spread<Siting::kUnknown, Raised>;
    for (int c : {0, 1})
      across(chroma_.blended(c, rows, pairs_, own_[3]), pairs_, pixels_(1 + c, y));
  }

  // The source's channels at the places of a row of the target's chroma.
  Planes gathered(int64_t chroma_row) {
    const Taps rows = clamped(pixels_for_chroma(job_.target.down, chroma_row), job_.height);
    for (int64_t row : rows) load(row);
    const auto across = job_.target.across == Siting::kOnFirst ? gather<Siting::kOnFirst, Raised>
                                                               : gather<Siting::kBetween, Raised>;
    for (int c = 0; c < 3; ++c) across(pixels_.blended(c, rows, width_, own_[3]), width_, own_[c]);
    return {own_[0], own_[1], own_[2]};
  }

  const Conversion& job_;
  const int64_t width_, pairs_;
  FrameRows<T> source_, target_;
  RowCache<Raised> chroma_, pixels_;
  Scratch<Raised> own_;
  const T* alpha_ = nullptr;
};

template <class T>
void convert_cells(const Conversion& job, int64_t top, int64_t stop) {
  if constexpr (sizeof(T) < 4) {
    if (job.matrix) {
      Mixer<T> mixer(job);
      for (int64_t y = top; y < stop; ++y) mixer.convert(y);
      return;
    }
  }
  FrameRows<T> source(job.source, job), target(job.target, job);
  for (int64_t y = top; y < stop; ++y) target.write(y, source.read(y));
}

}  // namespace

void convert_rows(const Conversion& job, int64_t top, int64_t stop) {
  if (job.cell_bytes == 1) return convert_cells<uint8_t>(job, top, stop);
  if (job.cell_bytes == 2) return convert_cells<uint16_t>(job, top, stop);
  convert_cells<uint32_t>(job, top, stop);
}

}  // namespace bpk::BOUNDPACK_ISA::pixels
