// boundpack.h, for array/writer.py and array/extent.py.
#include <nanobind/stl/string.h>

#include <deque>

#include "api/call.hpp"
#include "encode/layout.hpp"
#include "write_job.hpp"

namespace bpk {
namespace {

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

// Each array has one thread, and the job whose number is in `kinds`. `naming` gives what an error
// says first of the array with some number.
nb::list compress_many(nb::sequence described, const std::vector<size_t>& kinds,
                       nb::sequence arrays, int threads, nb::object progress, nb::handle naming) {
  std::deque<Job> jobs;
  for (nb::handle it : described) jobs.emplace_back(it);
  std::deque<PythonArray> wholes;
  for (nb::handle it : arrays) wholes.emplace_back(jobs.at(kinds.at(wholes.size())).dtype, it);
  struct Result {
    Bytes stream;
    bpk_status status = BPK_OK;
    std::string message;
  };
  std::vector<Result> results(wholes.size());
  PythonCall(threads, progress).run([&](bpk_call* given) {
    return guarded(given, [&](Call& call) {
      const auto compress_one = [&](int64_t number) {
        const bpk_array* array = &wholes[size_t(number)].array;
        const bpk_options* options = &jobs[kinds[size_t(number)]].options;
        size_t size = bpk_compress_bound(array, options);
        const std::shared_ptr<void> room = allocate(int64_t(size));
        bpk_call own{};
        own.size = sizeof own, own.threads = 1;
        Result& result = results[size_t(number)];
        if ((result.status = bpk_compress(array, options, room.get(), &size, &own)) == BPK_OK)
          result.stream = ByteSpan(room.get(), int64_t(size)).copy();
        result.message = own.message;
      };
      call.workers.each(int64_t(results.size()), compress_one, call.progress);
    });
  });
  nb::list streams;
  for (const Result& it : results) {
    if (it.status != BPK_OK)
      fail(it.status, nb::cast<std::string>(naming(streams.size())) + it.message);
    streams.append(as_bytes(it.stream));
  }
  return streams;
}

uint64_t write_stream(nb::handle described, nb::handle read, nb::handle file) {
  Job job(described);
  const bpk_array array = shape_only(job.dtype, job.shape);
  bpk_write* begun;
  job.call.run([&](bpk_call* call) { return bpk_write_begin(&array, &job.options, &begun, call); });
  const std::unique_ptr<bpk_write, decltype(&bpk_write_end)> write(begun, bpk_write_end);
  const auto step = [&](const bpk_array* part, bpk_write_request* next, bpk_call* call) {
    return bpk_write_step(write.get(), part, next, call);
  };
  return write_in_steps(job, step, read, file);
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
  m.def("compress_many", compress_many, "jobs"_a, "kinds"_a, "arrays"_a, "threads"_a,
        "progress"_a.none(), "naming"_a);
  m.def("write_stream", write_stream);
  m.def("choose_part_shape", choose_part_shape);
  m.def("choose_axis_roles", [](const Shape& shape) { return choose_axis_map(shape).roles; });
  bind_extents(m);
}

}  // namespace bpk
