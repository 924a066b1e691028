// boundpack.h, for array/writer.py and array/extent.py.
#include "api/write_arguments.hpp"
#include "encode/layout.hpp"
#include "learned.hpp"
#include "python_call.hpp"

namespace bpk {
namespace {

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

bpk_array shape_only(bpk_dtype dtype, const Shape& shape) {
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

template <class T>
T field(nb::handle tuple, const char* name) {
  return nb::cast<T>(tuple.attr(name));
}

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

// Where a field that may be None has been put, or null.
template <class T>
T* given(nb::handle tuple, const char* name, T& place) {
  const nb::object value = tuple.attr(name);
  return value.is_none() ? nullptr : &(place = nb::cast<T>(value));
}

// Of a field that holds bytes, or None.
const void* bytes_in(nb::handle tuple, const char* name) {
  const auto bytes = field<Maybe<nb::bytes>>(tuple, name);
  return bytes ? bytes->data() : nullptr;
}

Job::Job(nb::handle job)
    : dtype(bpk_dtype(field<int>(job, "dtype"))),
      shape(field<Shape>(job, "shape")),
      call(field<int>(job, "threads"), nb::object(job.attr("progress"))),
      keep_(field<std::vector<double>>(job, "keep")),
      thresholds_(field<std::vector<double>>(job, "thresholds")) {
  const auto keep_cells = field<nb::bytes>(job, "keep_cells"), note = field<nb::bytes>(job, "note");
  options.size = sizeof options;
  options.mode = bpk_mode(field<int>(job, "mode")), options.bound = field<double>(job, "bound");
  options.effort = bpk_effort(field<int>(job, "effort"));
  options.rewritable = field<bool>(job, "rewritable");
  options.keep = keep_.data(), options.keep_count = keep_.size();
  options.keep_cells = keep_cells.data();
  options.keep_cell_count = keep_cells.size() / size_t(item_size(dtype));
  options.fill = bytes_in(job, "fill");
  options.thresholds = thresholds_.data(), options.threshold_count = thresholds_.size();
  const auto threshold_cells = field<nb::bytes>(job, "threshold_cells");
  options.threshold_cells = threshold_cells.data();
  options.threshold_cell_count = threshold_cells.size() / size_t(item_size(dtype));
  options.floor = field<double>(job, "floor"), options.per_axes = field<uint64_t>(job, "per_axes");
  const auto [base, count] = field<std::array<int, 2>>(job, "time_unit");
  options.time_unit = {base, count};
  if (const nb::object map = job.attr("bound_map"); !map.is_none())
    options.bound_map = &bound_map_.emplace(BPK_FLOAT64, nb::make_tuple(map, nb::none())).array;
  if (given(job, "block_shape", block_shape_)) {
    require(block_shape_.size() == shape.size(), "block_shape must have a length for each axis");
    options.block_shape = block_shape_.data();
  }
  if (given(job, "read_shape", read_shape_)) {
    require(read_shape_.size() == shape.size(), "read_shape must have a length for each axis");
    options.read_shape = read_shape_.data();
  }
  options.part_size = field<int64_t>(job, "part_size");
  options.note = note.data(), options.note_size = note.size();
  options.big_endian = field<bool>(job, "big_endian");
  if (const nb::object chunk = job.attr("chunk"); !chunk.is_none()) set_chunk(chunk);
  if (!job.attr("coder").is_none()) set_coder(job);
}

void Job::set_chunk(nb::handle chunk) {
  chunk_.size = sizeof chunk_;
  chunk_.fill = bytes_in(chunk, "fill");
  if (const auto previous = field<Maybe<nb::bytes>>(chunk, "previous"))
    chunk_.passes_previous = true, chunk_.previous = previous->data(),
    chunk_.previous_size = previous->size();
  if (given(chunk, "valid_range", valid_range_)) chunk_.valid_range = valid_range_.data();
  chunk_.exact = field<bool>(chunk, "exact");
  chunk_.padded_with_fill = field<bool>(chunk, "padded_with_fill");
  options.chunk = &chunk_;
}

void Job::set_coder(nb::handle job) {
  const ValueCoder code = value_coder_of(nb::object(job.attr("coder")));
  coder_.code = [this, code](auto&&... arguments) {
    try {
      return code(std::forward<decltype(arguments)>(arguments)...);
    } catch (const nb::python_error&) {
      call.keep_exception();
      fail(BPK_CANCELLED, "the learned coder has raised");
    }
  };
  if (const auto model = field<Maybe<nb::bytes>>(job, "embedded"))
    coder_.embedded = ByteSpan(model->data(), int64_t(model->size())).copy();
  coder_.named = field<bool>(job, "model_named");
  options.learned_coder = &coder_;
}

nb::bytes compress(nb::handle described, nb::handle cells) {
  Job job(described);
  const PythonArray whole(job.dtype, cells);
  size_t size = bpk_compress_bound(&whole.array, &job.options);
  const std::unique_ptr<char[]> room(new char[size]);  // its pages cost nothing until written
  job.call.run([&](bpk_call* call) {
    return bpk_compress(&whole.array, &job.options, room.get(), &size, call);
  });
  return nb::bytes(room.get(), size);
}

// The next step frees the bytes, so the view of them must not last.
void write_to(nb::handle file, const bpk_write_request& request) {
  call_python(file.attr("seek"), request.offset);
  char* const bytes = static_cast<char*>(const_cast<void*>(request.bytes));
  const nb::object view =
      nb::steal(PyMemoryView_FromMemory(bytes, Py_ssize_t(request.byte_count), PyBUF_READ));
  if (!view.is_valid()) throw nb::python_error();
  try {
    call_python(file.attr("write"), view);
  } catch (const nb::python_error&) {
    view.attr("release")();
    throw;
  }
  view.attr("release")();
}

// `read` takes a box's start and shape, and gives its values and mask. Returns the stream's size.
uint64_t write_stream(nb::handle described, nb::handle read, nb::handle file) {
  Job job(described);
  const bpk_array array = shape_only(job.dtype, job.shape);
  bpk_write* begun;
  job.call.run([&](bpk_call* call) { return bpk_write_begin(&array, &job.options, &begun, call); });
  const std::unique_ptr<bpk_write, decltype(&bpk_write_end)> write(begun, bpk_write_end);
  for (std::optional<PythonArray> part;;) {
    bpk_write_request next;
    job.call.run([&](bpk_call* call) {
      return bpk_write_step(write.get(), part ? &part->array : nullptr, &next, call);
    });
    part.reset();
    if (next.action == BPK_WRITE_DONE) return next.offset;
    if (next.action == BPK_WRITE_HAS_BYTES)
      write_to(file, next);
    else
      part.emplace(job.dtype,
                   call_python(nb::borrow(read), Shape(next.start, next.start + array.rank),
                               Shape(next.shape, next.shape + array.rank)));
  }
}

nb::tuple to_python(const std::vector<Number>& values, bool integers) {
  nb::list list;
  for (Number value : values) {
    if (!integers)
      list.append(value.to_double());
    else if (value < 0)
      list.append(int64_t(value.wrapped()));
    else
      list.append(value.wrapped());
  }
  return nb::tuple(list);
}

nb::tuple to_python(const Extent& extent, bool integers) {
  return nb::make_tuple(to_python(extent.bulk, integers), to_python(extent.doubtful, integers));
}

// `integers` is set if it holds any.
Extent extent_of(nb::handle extent, bool& integers) {
  const auto numbers = [&](const char* name) {
    std::vector<Number> values;
    for (nb::handle it : extent.attr(name)) {
      integers = nb::isinstance<nb::int_>(it);
      values.push_back(!integers                  ? Number(nb::cast<double>(it))
                       : nb::cast<double>(it) < 0 ? Number(nb::cast<int64_t>(it))
                                                  : Number(nb::cast<uint64_t>(it)));
    }
    return values;
  };
  return {numbers("bulk"), numbers("doubtful")};
}

void bind_extents(nb::module_& m) {
  m.def("measure", [](nb::handle described, nb::handle cells) {
    Job job(described);
    const PythonArray piece(job.dtype, cells);
    bpk_extent found, *extent = &found;
    job.call.run(
        [&](bpk_call* call) { return bpk_measure(&piece.array, &job.options, &extent, call); });
    return to_python(found.extent, !CellType::of(job.dtype).is_float());
  });
  m.def("join_extents", [](nb::handle first, nb::handle second) {
    bool integers = false;
    const Extent joined = extent_of(first, integers).joined(extent_of(second, integers));
    return to_python(joined, integers);
  });
  m.def("extent_ends", [](nb::handle extent) {
    bool integers = false;
    const std::vector<Number> ends = extent_of(extent, integers).ends();
    return to_python(ends, integers);
  });
  m.def("resolve_bound", [](nb::handle described, int mode, double bound) {
    bool integers;
    const bpk_extent extent{extent_of(described, integers)};
    double resolved;
    PythonCall(1, nb::none()).run([&](bpk_call* call) {
      return bpk_resolve_bound(&extent, bpk_mode(mode), bound, &resolved, call);
    });
    return resolved;
  });
}

}  // namespace

void bind_writing(nb::module_& m) {
  m.def("compress", compress);
  m.def("write_stream", write_stream);
  m.def("choose_part_shape", choose_part_shape);
  m.def("choose_axis_roles", [](const Shape& shape) { return choose_axis_map(shape).roles; });
  bind_extents(m);
}

}  // namespace bpk
