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
#include "gil.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace bpk {

template <class T>
using Flat = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
template <class T>
using Maybe = std::optional<T>;

inline ByteSpan span_of(const Flat<const uint8_t>& bytes) {
  return {bytes.data(), int64_t(bytes.size())};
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

void bind_programs(nb::module_& m);
namespace image {
void bind_images(nb::module_& m);
}
namespace pixels {
void bind_pixels(nb::module_& m);
}
namespace serving {
void bind_serving(nb::module_& m);
}
void bind_writing(nb::module_& m);

}  // namespace bpk
