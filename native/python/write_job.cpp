#include "write_job.hpp"

#include "learned.hpp"

namespace bpk {
namespace {

template <class T>
T field(nb::handle tuple, const char* name) {
  return nb::cast<T>(tuple.attr(name));
}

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

}  // namespace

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
  options.overviews = field<bool>(job, "overviews");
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

uint64_t write_in_steps(Job& job, const WriteStep& step, nb::handle read, nb::handle file) {
  const size_t rank = job.shape.size();
  for (std::optional<PythonArray> part;;) {
    bpk_write_request next;
    job.call.run([&](bpk_call* call) { return step(part ? &part->array : nullptr, &next, call); });
    part.reset();
    if (next.action == BPK_WRITE_DONE) return next.offset;
    if (next.action == BPK_WRITE_HAS_BYTES)
      write_to(file, next);
    else
      part.emplace(job.dtype, call_python(nb::borrow(read), Shape(next.start, next.start + rank),
                                          Shape(next.shape, next.shape + rank)));
  }
}

}  // namespace bpk
