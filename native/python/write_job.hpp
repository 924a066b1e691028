// What the writers on the host and on a device take from array/writer.py.
#pragma once

#include "api/write_arguments.hpp"
#include "python_call.hpp"

namespace bpk {

// Unlike nanobind's arrays, it takes strides that are no multiple of a cell.
class Buffer {
 public:
  explicit Buffer(nb::handle array) {
    if (array.is_none()) return;
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_STRIDES)) throw nb::python_error();
    shape.assign(view_.shape, view_.shape + view_.ndim);
    strides.assign(view_.strides, view_.strides + view_.ndim);
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  void* data() const { return view_.buf; }
  int64_t cell_bytes() const { return view_.itemsize; }
  Shape shape, strides;

 private:
  Py_buffer view_{};
};

inline bpk_array shape_only(bpk_dtype dtype, const Shape& shape) {
  return {sizeof(bpk_array), dtype,   int(shape.size()), shape.data(),
          nullptr,           nullptr, nullptr,           nullptr};
}

// Values, and a mask or None.
struct PythonArray {
  PythonArray(bpk_dtype dtype, nb::handle pair)
      : values(nb::object(pair[0])),
        mask(nb::object(pair[1])),
        array(shape_only(dtype, values.shape)) {
    require(values.cell_bytes() == item_size(dtype), "the values have another dtype");
    require(!mask.data() || (mask.shape == values.shape && mask.cell_bytes() == 1),
            "the mask does not match the values");
    array.data = values.data(), array.strides = values.strides.data();
    array.mask = static_cast<uint8_t*>(mask.data()), array.mask_strides = mask.strides.data();
  }

  const Buffer values, mask;
  bpk_array array;
};

// The C structs for a Job of array/writer.py, which outlives them.
struct Job {
  explicit Job(nb::handle job);

  const bpk_dtype dtype;
  const Shape shape;
  PythonCall call;
  bpk_options options{};

 private:
  void set_chunk(nb::handle chunk);
  void set_coder(nb::handle job);

  std::vector<double> keep_, thresholds_;
  Shape block_shape_, read_shape_;
  std::optional<PythonArray> bound_map_;
  std::array<double, 2> valid_range_{};
  bpk_chunk chunk_{};
  bpk_learned_coder coder_;
};

// A step of bpk_write_step.
using WriteStep =
    std::function<bpk_status(const bpk_array* part, bpk_write_request* next, bpk_call*)>;

// `read` takes a box's start and shape, and gives its values and mask. Returns the stream's size.
uint64_t write_in_steps(Job& job, const WriteStep& step, nb::handle read, nb::handle file);

}  // namespace bpk
