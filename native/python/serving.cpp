// Python bindings for boundpack.wire and boundpack.depth.
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "binding.hpp"
#include "side_kernels.hpp"

namespace bpk::serving {
namespace {

template <class T>
using Rows = nb::ndarray<T, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

// Faults on small pages cost a fresh response more than copying into it. This is only advice.
void prefer_huge_pages([[maybe_unused]] Flat<uint8_t> buffer) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kPage = 1 << 21;
  const uintptr_t start = reinterpret_cast<uintptr_t>(buffer.data());
  const uintptr_t first = (start + kPage - 1) & -kPage, stop = (start + buffer.size()) & -kPage;
  if (first < stop) madvise(reinterpret_cast<void*>(first), stop - first, MADV_HUGEPAGE);
#endif
}

void require_pixels(int64_t size, int step) {
  require(step > 0 && step <= 8 && size > 0 && size % step == 0, "not rows of pixels");
}

// `lines` starts with the row above, unless it has no more rows than `out`.
void png_filter(Rows<const uint8_t> lines, int step, Rows<uint8_t> out) {
  const int64_t size = lines.shape(1), rows = out.shape(0), skipped = lines.shape(0) - rows;
  require_pixels(size, step);
  require(int64_t(out.shape(1)) == size + 1 && (skipped == 0 || skipped == 1), "shapes differ");
  Unlocked unlocked;
  const std::vector<uint8_t> zeros(skipped ? 0 : size);
  for (int64_t y = 0; y < rows; ++y) {
    const uint8_t* row = lines.data() + (y + skipped) * size;
    side_kernels().filter_row(y + skipped ? row - size : zeros.data(), row, size, step,
                              out.data() + y * (size + 1));
  }
}

void png_unfilter(Flat<const uint8_t> filtered, int step, Rows<uint8_t> lines, int64_t top) {
  const int64_t size = lines.shape(1), rows = filtered.size() / (size + 1);
  require_pixels(size, step);
  require(top >= 0 && top + rows <= int64_t(lines.shape(0)), "window out of range");
  Unlocked unlocked;
  const std::vector<uint8_t> zeros(top ? 0 : size);
  for (int64_t y = 0; y < rows; ++y) {
    uint8_t* row = lines.data() + (top + y) * size;
    side_kernels().unfilter_row(top + y ? row - size : zeros.data(),
                                filtered.data() + y * (size + 1), size, step, row);
  }
}

// The first source, their count, three rows of indices and two of floats.
using Tables = std::tuple<int64_t, int64_t, Rows<const int32_t>, Rows<const float>>;

Axis axis(const Tables& tables, int64_t extent) {
  const auto& [first, sources, indices, floats] = tables;
  const int64_t size = indices.shape(1);
  require(indices.shape(0) == 3 && int64_t(floats.size()) == 2 * size, "shapes differ");
  const int32_t* at = indices.data();
  int32_t least = 0, most = 0;
  for (int64_t i = 0; i < 3 * size; ++i)
    least = std::min(least, at[i]), most = std::max(most, at[i]);
  require(first >= 0 && first + sources <= extent && least >= 0 && most < sources,
          "window out of range");
  return {at, at + size, at + 2 * size, floats.data(), floats.data() + size, sources, size};
}

template <class T>
T* sized_if_any(const Maybe<Flat<T>>& array, int64_t size, int64_t first = 0) {
  return array ? sized(*array, size) + first : nullptr;
}

void finish(Flat<const float> points, Maybe<Flat<const float>> normals,
            Maybe<Flat<const float>> chances, float shift, float scale, const Tables& rows,
            const Tables& columns, int64_t top, Flat<float> out_points, Rows<float> depth,
            Maybe<Flat<float>> out_normals, Maybe<Flat<uint16_t>> half_normals, Flat<uint8_t> mask,
            bool project, bool apply_mask) {
  require(points.ndim() == 3, "not a point map");
  const int64_t pitch = points.shape(1), area = points.shape(0) * pitch, count = depth.size();
  const Axis down = axis(rows, points.shape(0)), across = axis(columns, pitch);
  require(top >= 0 && top + int64_t(depth.shape(0)) <= down.size &&
              int64_t(depth.shape(1)) == across.size &&
              int(bool(normals)) == bool(out_normals) + bool(half_normals),
          "shapes differ");
  const int64_t first = std::get<0>(rows) * pitch + std::get<0>(columns);
  const PointMap map{sized(points, 3 * area) + 3 * first,
                     sized_if_any(normals, 3 * area, 3 * first),
                     sized_if_any(chances, area, first),
                     pitch,
                     shift,
                     scale};
  const Finished out{sized(out_points, 3 * count),
                     depth.data(),
                     sized_if_any(out_normals, 3 * count),
                     sized_if_any(half_normals, 3 * count),
                     sized(mask, count),
                     project,
                     apply_mask};
  Unlocked unlocked;
  side_kernels().finish_rows(map, down, across, top, depth.shape(0), out);
}

}  // namespace

void bind_serving(nb::module_& m) {
  m.def("prefer_huge_pages", prefer_huge_pages);
  m.def("png_filter", png_filter, "lines"_a, "step"_a, "out"_a.noconvert());
  m.def("png_unfilter", png_unfilter, "filtered"_a, "step"_a, "lines"_a.noconvert(), "top"_a);
  m.def("depth_statistics", [](Flat<const float> depth, Flat<const uint8_t> mask) {
    Unlocked unlocked;
    const Statistics it =
        side_kernels().depth_statistics(depth.data(), sized(mask, depth.size()), depth.size());
    return std::tuple(it.count, it.least, it.most, it.lower_middle, it.upper_middle);
  });
  m.def("finish_rows", finish, "points"_a, "normals"_a.none(), "chances"_a.none(), "shift"_a,
        "scale"_a, "rows"_a, "columns"_a, "top"_a, "out_points"_a.noconvert(),
        "depth"_a.noconvert(), "out_normals"_a.noconvert().none(),
        "half_normals"_a.noconvert().none(), "mask"_a.noconvert(), "project"_a, "apply_mask"_a);
}

}  // namespace bpk::serving
