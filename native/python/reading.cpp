// Binds boundpack.h.
#include "reading.hpp"

#include <nanobind/stl/shared_ptr.h>

#include <deque>
#include <string>

#include "api/call.hpp"
#include "boundpack.h"
#include "decode/grouping.hpp"
#include "decode/read.hpp"
#include "program/model.hpp"
#include "python_call.hpp"

namespace bpk {
namespace {

// For a function that is quicker than winning the GIL back.
template <class Function>
void call_quickly(Function function) {
  bpk_call call{};
  call.size = sizeof call, call.threads = 1;
  const bpk_status status = function(&call);
  if (status != BPK_OK && status != BPK_NEED_BYTES) fail(status, call.message);
}

// An array's memory, whatever its dtype, byte order and alignment.
class Output {
 public:
  Output() = default;
  Output(const Output&) = delete;
  ~Output() { PyBuffer_Release(&view_); }

  void* lend(nb::handle array, int cell_bytes) {
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_STRIDES | PyBUF_WRITABLE))
      throw nb::python_error();
    require(view_.itemsize == cell_bytes, "the output's cells have the wrong size");
    shape.assign(view_.shape, view_.shape + view_.ndim);
    strides.assign(view_.strides, view_.strides + view_.ndim);
    return view_.buf;
  }

  Shape shape, strides;

 private:
  Py_buffer view_{};
};

// _native.Read
struct BoundRead {
  explicit BoundRead(nb::handle stream)
      : owner(nb::borrow(stream)), stream(nb::cast<BoundStream&>(stream)) {}
  BoundRead(const BoundRead&) = delete;
  ~BoundRead() { bpk_read_end(read); }

  bpk_status step(ByteSpan fetched, bpk_call* call) {
    call->max_work_bytes = stream.max_work_bytes;
    const bpk_status status =
        bpk_read_step(read, fetched.data, size_t(fetched.size), &wanted, &count, call);
    return status == BPK_NEED_BYTES ? BPK_OK : status;
  }

  // It holds on to the memory. `mask` may be None.
  bpk_array lend(nb::handle values, nb::handle mask) {
    return lend(values, mask, stream.stream->header.dtype);
  }

  bpk_array lend(nb::handle values, nb::handle mask, bpk_dtype dtype) {
    bpk_array out{};
    out.size = sizeof out, out.dtype = dtype;
    Output& cells = outputs.emplace_back();
    out.data = cells.lend(values, item_size(out.dtype));
    out.rank = int(cells.shape.size());
    out.shape = cells.shape.data(), out.strides = cells.strides.data();
    if (mask.is_none()) return out;
    Output& flags = outputs.emplace_back();
    out.mask = static_cast<uint8_t*>(flags.lend(mask, 1)), out.mask_strides = flags.strides.data();
    require(flags.shape == cells.shape, "the mask's shape is not that of the values");
    return out;
  }

  nb::list wanted_ranges() const {
    nb::list ranges;
    for (const bpk_range* it = wanted; it != wanted + count; ++it)
      ranges.append(nb::make_tuple(it->start, it->start + it->size));
    return ranges;
  }

  const nb::object owner;
  const BoundStream& stream;
  std::deque<Output> outputs;
  std::vector<bpk_part> parts;
  bpk_read* read = nullptr;
  const bpk_range* wanted = nullptr;
  size_t count = 0;
};

nb::object handed_over(std::unique_ptr<BoundRead> read) {
  return nb::cast(read.release(), nb::rv_policy::take_ownership);
}

bpk_info info_of(const BoundStream& stream) {
  bpk_info info{};
  info.size = sizeof info;
  bpk_describe(stream.stream.get(), &info);
  return info;
}

nb::tuple tuple_of(const int64_t* numbers, int count) {
  nb::list list;
  for (int i = 0; i < count; ++i) list.append(numbers[i]);
  return nb::tuple(list);
}

// A stream, or the size of the head that it needs.
nb::object open_stream(Flat<const uint8_t> head, Maybe<uint64_t> total, uint64_t max_work_bytes) {
  bpk_stream* stream;
  uint64_t needed = 0;
  call_quickly([&](bpk_call* call) {
    call->max_work_bytes = max_work_bytes;
    return bpk_open(head.data(), head.size(), total.value_or(BPK_UNKNOWN_SIZE), &stream, &needed,
                    call);
  });
  if (!stream) return nb::int_(needed);
  return nb::cast(
      new BoundStream{std::move(head), std::unique_ptr<bpk_stream>(stream), max_work_bytes},
      nb::rv_policy::take_ownership);
}

nb::tuple header_fields(const BoundStream& stream) {
  const bpk_info it = info_of(stream);
  const nb::int_ bits(8 * stream.stream->header.type().size);
  const nb::object fill = nb::int_(it.fill) | nb::int_(it.imaginary_fill) << bits;
  return nb::make_tuple(int(it.dtype), bool(it.big_endian), it.time_unit.base, it.time_unit.count,
                        tuple_of(it.shape, it.rank), tuple_of(it.part_shape, it.rank), int(it.mode),
                        it.bound, it.resolved, bool(it.rewritable), it.masked ? fill : nb::none(),
                        it.model ? nb::object(nb::bytes(it.model, it.model_size)) : nb::none(),
                        nb::bytes(it.note, it.note_size), it.floor, it.overlays, it.version,
                        it.overview_parts);
}

// `ranges` has a start and a step for each axis.
nb::object begin_read(nb::handle stream, Maybe<std::vector<std::array<int64_t, 2>>> ranges,
                      nb::handle values, nb::handle mask) {
  auto read = std::make_unique<BoundRead>(stream);
  bpk_stream* const source = read->stream.stream.get();
  const bpk_array out = read->lend(values, mask);
  const Shape shape(out.shape, out.shape + out.rank);
  require(!ranges || ranges->size() == shape.size(), "there must be a range for each axis");
  std::vector<bpk_slice> slices;
  for (size_t axis = 0; ranges && axis < shape.size(); ++axis)
    slices.push_back({(*ranges)[axis][0], shape[axis], (*ranges)[axis][1]});
  call_quickly([&](bpk_call* call) {
    return bpk_read_begin(source, ranges ? slices.data() : nullptr, &out, &read->read, call);
  });
  return handed_over(std::move(read));
}

nb::object begin_overview(nb::handle stream, int level, uint64_t axes,
                          const std::vector<double>& missing, const Shape& starts, nb::handle means,
                          bool is_double) {
  auto read = std::make_unique<BoundRead>(stream);
  bpk_stream* const source = read->stream.stream.get();
  const bpk_dtype real = is_double ? BPK_FLOAT64 : BPK_FLOAT32,
                  complex = is_double ? BPK_COMPLEX128 : BPK_COMPLEX64;
  const bpk_array out =
      read->lend(means, nb::none(), is_complex(source->header.dtype) ? complex : real);
  require(starts.size() == size_t(out.rank) && starts.size() == source->header.shape.size(),
          "there must be a start for each axis");
  std::vector<bpk_slice> slices;
  for (size_t axis = 0; axis < starts.size(); ++axis)
    slices.push_back({starts[axis], out.shape[axis], 1});
  call_quickly([&](bpk_call* call) {
    return bpk_overview_begin(source, level, axes, missing.data(), missing.size(), slices.data(),
                              &out, &read->read, call);
  });
  return handed_over(std::move(read));
}

// `slices` has a start, a count and a step for each axis of each region. `masks` may be empty.
nb::object begin_read_many(nb::handle stream, Flat<const int64_t> slices, nb::list batches,
                           nb::list masks) {
  auto read = std::make_unique<BoundRead>(stream);
  bpk_stream* const source = read->stream.stream.get();
  std::vector<bpk_array> outs;
  int64_t rows = 0;
  for (size_t number = 0; number < batches.size(); ++number) {
    outs.push_back(
        read->lend(batches[number], masks.size() ? nb::object(masks[number]) : nb::none()));
    rows += outs.back().rank ? outs.back().shape[0] : 0;
  }
  const int64_t* words = sized(slices, 3 * rows * int64_t(source->header.shape.size()));
  call_quickly([&](bpk_call* call) {
    call->max_work_bytes = read->stream.max_work_bytes;
    return bpk_read_many_begin(source, reinterpret_cast<const bpk_slice*>(words), outs.data(),
                               outs.size(), &read->read, call);
  });
  return handed_over(std::move(read));
}

// For a GPU, which keeps no block from one box to the next, and spends the time of `each` cells on
// a box. `slices` rise, and none is empty. Their groups' numbers go into `groups`.
void group_regions(const BoundStream& stream, const BoundPart& like, Flat<const int64_t> slices,
                   double each, int64_t most_cells, Flat<int64_t> groups) {
  const Shape& shape = stream.stream->header.shape;
  const int64_t* words = sized(slices, int64_t(3 * groups.size() * shape.size()));
  Selections all(shape.size());
  Selection one{std::vector<Side>(shape.size())};
  for (size_t number = 0; number < groups.size(); ++number, all.add(one))
    for (Side& side : one.sides) side = {words[0], words[2], words[1], 0, 0}, words += 3;
  BoxCosts costs{shape, {}, Shape(shape.size()), each, most_cells};
  if (const auto& coded = like.part->coded) costs.reach = BoxCosts::of(*coded, shape, 0).reach;
  costs.margin = costs.reach;
  int64_t number = 0;
  for (const Group& it : group(all, costs)) {
    for (size_t member : it.members) groups.data()[member] = number;
    ++number;
  }
}

nb::object begin_inspection(nb::handle stream, int64_t first, int64_t count, bool verify) {
  auto read = std::make_unique<BoundRead>(stream);
  read->parts.resize(verify ? 0 : addressable(count));
  call_quickly([&](bpk_call* call) {
    return bpk_inspect_begin(read->stream.stream.get(), first, count,
                             verify ? nullptr : read->parts.data(), verify, &read->read, call);
  });
  return handed_over(std::move(read));
}

nb::list part_fields(const BoundRead& read) {
  nb::list parts;
  for (const bpk_part& it : read.parts)
    parts.append(nb::make_tuple(int(it.kind), int(it.model),
                                nb::bytes(it.fingerprint, sizeof it.fingerprint),
                                tuple_of(it.sections, BPK_SECTIONS), it.cells, it.max_error,
                                it.rmse, it.max_pointwise_error));
  return parts;
}

// Where the checksums start in the body of a descriptor, and the bounds of what they cover. With
// this the fuzzers mend them.
nb::tuple checksum_layout(const BoundStream& bound, int64_t number, Flat<const uint8_t> body) {
  require(number >= 0 && number < bound.stream->all_parts, "there is no such part");
  Reader reader(span_of(body), "descriptor");
  Allowance allowance({int64_t(bound.max_work_bytes)}, int64_t(body.size()));
  const Part part = Part::read_fields(reader, bound.stream->header, number, allowance);
  return nb::make_tuple(reader.position(), part.payload.bounds);
}

int is_cancelled(void* progress, double) {
  try {
    return static_cast<const Progress*>(progress)->report(0), 0;
  } catch (const Error&) {
    return 1;
  }
}

// Takes the first step of each read, and returns what each wants. Threads take whole reads, which
// shares small ones out better than cutting each up.
nb::list step_each(const std::vector<BoundRead*>& reads, int threads, nb::handle progress) {
  const int64_t count = int64_t(reads.size());
  const auto step = [&](int64_t number, Progress standing) {
    BoundRead& read = *reads[size_t(number)];
    const int share = int(std::max<int64_t>(threads / count, 1));
    bpk_call own{sizeof own, share, 0, is_cancelled, &standing, {}};
    const bpk_status status = read.step({}, &own);
    if (status == BPK_OK) return;
    fail(status, (count > 1 ? "stream " + std::to_string(number) + ": " : "") + own.message);
  };
  PythonCall(threads, progress).run([&](bpk_call* given) {
    return guarded(given, [&](Call& call) {
      const auto job = [&](int64_t number) { step(number, call.progress.standing()); };
      call.workers.each(count, job, call.progress);
    });
  });
  nb::list wanted;
  for (const BoundRead* read : reads) wanted.append(read->wanted_ranges());
  return wanted;
}

}  // namespace

void bind_reading(nb::module_& m) {
  // Now, since a fork would strand a thread that is making them.
  Tables().decoder_entries(), model_neighbours(Layout::kLine);

  m.def("open_stream", open_stream, "head"_a, "total"_a.none(), "max_work_bytes"_a);
  m.def("step_each", step_each, "reads"_a, "threads"_a, "progress"_a.none());
  nb::class_<BoundPart>(m, "Part");
  nb::class_<BoundStream>(m, "Stream")
      .def("header_fields", header_fields)
      .def_prop_ro("parts_parsed", [](const BoundStream& it) { return info_of(it).parts_parsed; })
      .def_prop_ro("bytes_used", [](const BoundStream& it) { return info_of(it).bytes_used; })
      .def_prop_ro("blocks_decoded",
                   [](const BoundStream& it) { return it.stream->blocks_decoded.load(); })
      .def("add_model",
           // Python's models are verified already, which bpk_add_model would do again.
           [](BoundStream& it, std::shared_ptr<const Model> model) {
             it.stream->models.add(std::move(model));
           })
      .def("checksum_layout", checksum_layout)
      .def("begin_read", begin_read, "ranges"_a.none(), "values"_a, "mask"_a.none())
      .def("begin_read_many", begin_read_many)
      .def("begin_overview", begin_overview)
      .def("group_regions", group_regions)
      .def("begin_inspection", begin_inspection);
  nb::class_<BoundRead>(m, "Read")
      .def(
          "step",
          [](BoundRead& read, Maybe<Flat<const uint8_t>> fetched, int threads,
             nb::handle progress) {
            const ByteSpan bytes = fetched ? span_of(*fetched) : ByteSpan();
            PythonCall(threads, progress).run([&](bpk_call* call) {
              return read.step(bytes, call);
            });
            return read.wanted_ranges();
          },
          "fetched"_a.none(), "threads"_a, "progress"_a.none())
      .def("part_fields", part_fields)
      .def("last_part", [](const BoundRead& it) {
        require(bool(it.read->last_part), "the read has met no part");
        return BoundPart{it.read->last_part};
      });
}

}  // namespace bpk
