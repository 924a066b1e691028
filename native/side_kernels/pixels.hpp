// What a conversion between pixel formats takes.
#pragma once

#include <array>
#include <cstdint>

namespace bpk::pixels {

enum class Format { kGrey, kRgb, kRgba, kBgra, kYuyv, kPlanarRgb, kNv12, kNv16 };

// How chroma lies along an axis: one for each pixel, or else one for each pair.
enum class Siting { kEveryPixel, kUnknown, kBetween, kOnFirst };

struct Frame {
  Format format;
  Siting across, down;
  uint8_t* planes[3];
  int64_t pitches[3];  // in bytes
};

// For each channel of the target: three weights and an offset. tensor/color_matrix.py makes them.
using Matrix = std::array<std::array<int32_t, 4>, 3>;

struct Conversion {
  Frame source, target;
  int64_t width, height;
  int cell_bytes;
  uint32_t opaque;       // the bits of such an alpha
  const Matrix* matrix;  // null if the cells only move
};

}  // namespace bpk::pixels
