// Python bindings for Tensor.convert.
#include "binding.hpp"
#include "side_kernels.hpp"

namespace bpk::pixels {
namespace {

// The numbers of a format and of two sitings, and each plane as rows of bytes.
template <class T>
using Described =
    std::tuple<int, int, int, std::vector<nb::ndarray<T, nb::ndim<2>, nb::device::cpu>>>;

template <class T>
Frame frame_of(const Described<T>& described, int64_t width, int64_t height, int cell_bytes) {
  constexpr int kCellsPerPixel[] = {1, 3, 4, 4, 2, 1, 1, 1}, kPlanes[] = {1, 1, 1, 1, 1, 3, 2, 2};
  const auto& [format, across, down, planes] = described;
  require(format >= 0 && format < 8 && int(planes.size()) == kPlanes[format], "not a frame");
  Frame frame{Format(format), Siting(across), Siting(down), {}, {}};
  const bool is_packed = frame.format == Format::kYuyv, is_halved = frame.format == Format::kNv12;
  require(bool(across) == (is_packed || planes.size() == 2) && bool(down) == is_halved &&
              !(is_packed && width % 2),
          "not a frame");
  for (size_t number = 0; number < planes.size(); ++number) {
    const auto& plane = planes[number];
    const bool is_chroma = number && across;
    const int64_t rows = is_chroma && is_halved ? (height + 1) / 2 : height;
    const int64_t cells = is_chroma ? width + width % 2 : width * kCellsPerPixel[format];
    require(int64_t(plane.shape(0)) == rows && int64_t(plane.shape(1)) == cells * cell_bytes &&
                (plane.stride(1) == 1 || plane.shape(1) == 1),
            "shapes differ");
    frame.planes[number] = const_cast<uint8_t*>(plane.data());
    frame.pitches[number] = plane.stride(0);
  }
  return frame;
}

void convert(const Described<const uint8_t>& source, const Described<uint8_t>& target,
             int64_t width, int64_t height, int cell_bytes, uint32_t opaque,
             const Maybe<Matrix>& matrix, int64_t top, int64_t stop) {
  require(cell_bytes == 1 || cell_bytes == 2 || (cell_bytes == 4 && !matrix), "not a cell's size");
  require(width > 0 && top >= 0 && stop <= height, "window out of range");
  const Conversion job{frame_of(source, width, height, cell_bytes),
                       frame_of(target, width, height, cell_bytes),
                       width,
                       height,
                       cell_bytes,
                       opaque,
                       matrix ? &*matrix : nullptr};
  require(matrix || !(int(job.source.across) || int(job.target.across)), "chroma needs a matrix");
  Unlocked unlocked;
  side_kernels().convert_rows(job, top, stop);
}

}  // namespace

void bind_pixels(nb::module_& m) {
  m.def("convert_rows", convert, "source"_a.noconvert(), "target"_a.noconvert(), "width"_a,
        "height"_a, "cell_bytes"_a, "opaque"_a, "matrix"_a.none(), "top"_a, "stop"_a);
}

}  // namespace bpk::pixels
