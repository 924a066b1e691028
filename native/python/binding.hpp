// What the Python bindings share: array types, and checks of their shapes.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/bytes.hpp"
#include "base/cells.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace bpk {

template <class T>
using Window = nb::ndarray<T, nb::ndim<4>, nb::device::cpu>;
using AnyWindow = nb::ndarray<nb::ndim<4>, nb::device::cpu>;
using AnyInput = nb::ndarray<nb::ro, nb::ndim<4>, nb::device::cpu>;
template <class T>
using Flat = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
template <class T>
using Maybe = std::optional<T>;
using Unlocked = nb::gil_scoped_release;

inline ByteSpan span_of(const Flat<const uint8_t>& bytes) {
  return {bytes.data(), int64_t(bytes.size())};
}

template <class T, class NdArray>
Cells<T> strided(const NdArray& array) {
  Cells<T> cells{static_cast<T*>(array.data())};
  for (int axis = 0; axis < 4; ++axis)
    cells.shape[axis] = array.shape(axis), cells.stride[axis] = array.stride(axis);
  return cells;
}

template <class T, class NdArray>
Cells<T> rows(const NdArray& array) {
  require(array.stride(3) == 1 || array.shape(3) <= 1, "rows must be contiguous");
  return strided<T>(array);
}

template <class T>
Cells<T> rows(const Window<T>& array, const Index& shape) {
  const Cells<T> cells = rows<T>(array);
  require(cells.shape == shape, "shapes differ");
  return cells;
}

template <class T>
Cells<T> rows(const Maybe<Window<T>>& array, const Index& shape) {
  return array ? rows(*array, shape) : Cells<T>();
}

template <class T>
T* sized(const Flat<T>& array, int64_t size) {
  require(int64_t(array.size()) == size, "an array has the wrong size");
  return array.data();
}

template <class T>
nb::bytes as_bytes(const T& items) {
  return nb::bytes(items.data(), items.size() * sizeof items[0]);
}

inline void require_inside(const Index& start, const Index& size, const Index& shape) {
  for (int axis = 0; axis < 4; ++axis)
    require(start[axis] >= 0 && size[axis] > 0 && start[axis] + size[axis] <= shape[axis],
            "window out of range");
}

void bind_programs(nb::module_& m);
void bind_images(nb::module_& m);
void bind_serving(nb::module_& m);
void bind_writing(nb::module_& m);

}  // namespace bpk
