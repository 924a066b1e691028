// Binds the GPU decoder's planner.
#include <nanobind/stl/pair.h>

#include <unordered_map>

#include "planner.hpp"
#include "program/model.hpp"
#include "reading.hpp"

namespace bpk::gpu {
namespace {

int64_t number_at(const nb::tuple& sequence, size_t place) {
  return nb::cast<int64_t>(sequence[place]);
}

// `selection` is a Selection, or None for all.
std::vector<Taken> sides_of(nb::handle selection, const Shape& shape) {
  std::vector<Taken> sides;
  sides.reserve(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Taken& it = sides.emplace_back(Taken{0, 1, shape[axis], 0});
    if (selection.is_none()) continue;
    const nb::object range = selection.attr("ranges")[axis];
    it = {nb::cast<int64_t>(range.attr("start")), nb::cast<int64_t>(range.attr("step")),
          int64_t(nb::len(range)), 0};
    require(!it.count || (it.start >= 0 && it.step > 0 && it.last() < shape[axis]),
            "a range is not within its axis");
  }
  return sides;
}

// Numbers the memories that a call writes to.
class Memories {
 public:
  // With the size of its segments.
  std::pair<int64_t, int64_t> find(nb::handle memory) {
    const auto [found, is_new] = known_.try_emplace(memory.ptr());
    if (is_new) {
      found->second = {listed.size(), nb::cast<int64_t>(memory.attr("segment_size"))};
      listed.append(memory);
    }
    return found->second;
  }

  nb::list listed;

 private:
  std::unordered_map<PyObject*, std::pair<int64_t, int64_t>> known_;
};

// From a memory, a shape, strides and an offset.
Target target_of(nb::tuple given, Memories& memories, int cell_bytes,
                 const std::vector<Taken>& sides, nb::handle selection) {
  const auto shape = nb::cast<nb::tuple>(given[1]), strides = nb::cast<nb::tuple>(given[2]);
  const auto [memory, segment_size] = memories.find(given[0]);
  Target target{memory, segment_size / cell_bytes, number_at(given, 3), Shape(sides.size())};
  // The axes that are longer than one correspond in turn.
  for (size_t axis = 0, own = 0; axis < sides.size(); ++axis) {
    if (sides[axis].count <= 1) continue;
    while (own < shape.size() && number_at(shape, own) <= 1) ++own;
    require(own < shape.size() && number_at(shape, own) == sides[axis].count,
            "the output has another shape");
    int64_t& stride = target.strides[axis] = number_at(strides, own++);
    if (!selection.is_none() && nb::cast<bool>(selection.attr("flipped")[axis]))
      target.offset += (sides[axis].count - 1) * stride, stride = -stride;
  }
  return target;
}

// From a stream, its segments' size and its upload, a selection, and the outputs of values and
// mask.
Read read_of(nb::tuple given, Memories& memories) {
  const BoundStream& bound = nb::cast<const BoundStream&>(given[0]);
  const Header& header = bound.stream->header;
  const nb::object selection = given[3];
  Read read{bound.stream.get(),
            {int64_t(bound.max_work_bytes)},
            number_at(given, 1),
            nb::cast<Upload*>(given[2]),
            sides_of(selection, header.shape),
            {},
            {}};
  require(!read.upload || int64_t(read.upload->parts.size()) == bound.stream->parts,
          "the upload is of another stream");
  read.values = target_of(given[4], memories, item_size(header.dtype), read.sides, selection);
  if (!given[5].is_none()) read.mask = target_of(given[5], memories, 1, read.sides, selection);
  return read;
}

// _native.Planner
struct BoundPlanner {
  nb::tuple reads;  // which keep their streams alive
  nb::list memories;
  Planner planner;
};

std::optional<Batch> next_batch(BoundPlanner& bound, const nb::object& fetch_part) {
  const auto fetch = [&](int64_t owner, int64_t number) {
    const Locked locked;
    return nb::cast<const BoundPart&>(call_python(fetch_part, owner, number)).part;
  };
  const Unlocked unlocked;
  const DefaultRounding rounding;
  return bound.planner.next(fetch);
}

nb::list launches_of(const Batch& batch) {
  nb::list launches;
  for (const Launch& it : batch.launches) {
    const ByteSpan program = it.model ? it.model->program_bytes() : ByteSpan();
    launches.append(nb::make_tuple(it.turn, it.slack, it.kernel.digits(),
                                   nb::bytes(program.data, size_t(program.size)), it.groups,
                                   it.first_task, it.tasks, it.output.memory, it.output.segment));
  }
  return launches;
}

nb::list fetches_of(const Batch& batch) {
  nb::list fetches;
  for (const auto& [owner, base, ranges] : batch.fetches) {
    nb::list listed;
    for (const auto& [start, stop, place] : ranges)
      listed.append(nb::make_tuple(start, stop, base + place));
    fetches.append(nb::make_tuple(owner, listed));
  }
  return fetches;
}

void bind_planner(nb::module_& m) {
  nb::class_<Upload>(m, "Upload").def("__init__", [](Upload* self, std::vector<BoundPart> parts) {
    new (self) Upload;
    for (BoundPart& it : parts) self->parts.push_back(std::move(it.part));
    self->plans.resize(parts.size());
  });
  nb::class_<Batch>(m, "Batch")
      .def_prop_ro("scratch_size", [](const Batch& it) { return it.sizes.scratch; })
      .def_prop_ro("stream_size", [](const Batch& it) { return it.sizes.stream; })
      .def_prop_ro("jobs", [](const Batch& it) { return as_bytes(it.jobs); })
      .def_prop_ro("packed", [](const Batch& it) { return as_bytes(it.packed); })
      .def_prop_ro("copies", [](const Batch& it) { return as_bytes(it.copies); })
      .def_prop_ro("launches", launches_of)
      .def_prop_ro("fetches", fetches_of)
      .def_prop_ro("in_place", [](const Batch& it) -> Maybe<std::pair<int64_t, int64_t>> {
        if (!it.in_place) return {};
        return {{it.in_place->owner, it.in_place->segment}};
      });
  nb::class_<BoundPlanner>(m, "Planner")
      .def("__init__",
           [](BoundPlanner* self, nb::tuple given, int64_t buffer_bytes, int64_t workgroup_bytes,
              int64_t room, int threads) {
             std::vector<Read> reads;
             Memories memories;
             reads.reserve(given.size());
             for (nb::handle it : given)
               reads.push_back(read_of(nb::cast<nb::tuple>(it), memories));
             const Setting setting{buffer_bytes, workgroup_bytes, room};
             new (self) BoundPlanner{given, memories.listed, {std::move(reads), setting, threads}};
           })
      .def_ro("memories", &BoundPlanner::memories)
      .def("next_batch", next_batch)
      .def_prop_ro("done", [](const BoundPlanner& it) { return it.planner.done(); })
      .def_prop_ro("failed", [](const BoundPlanner& it) { return it.planner.failed(); });
}

void bind_kernel_sizes(nb::module_& m) {
  const std::pair<const char*, int64_t> sizes[] = {{"FILL_CELLS", kFillCells},
                                                   {"FINISH_CELLS", kFinishCells},
                                                   {"PATTERN_LANES", kPatternLanes},
                                                   {"MERGE_PAIRS", kMergePairs},
                                                   {"PLANE_TILE_HEIGHT", kPlaneTileHeight},
                                                   {"PLANE_TILE_WIDTH", kPlaneTileWidth},
                                                   {"TABLE_ROWS", kTableRows},
                                                   {"TABLE_ROW_WORDS", kTableRowWords},
                                                   {"DETAIL_TAPS", kDetailTaps}};
  for (const auto& [name, size] : sizes) m.attr(name) = size;
  m.def("history_size", [](int layout, bool broad, bool wide) {
    const History history{Layout(layout), broad, wide};
    return std::pair(history.width(), history.words());
  });
  m.def("built_in_amplitudes", [] {
    return Numbers(built_in_amplitudes(), built_in_amplitudes() + kContexts * kSymbols);
  });
}

void translate_too_small(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const BufferTooSmall& it) {
    const std::string message =
        "one cell of this stream needs a buffer of " + with_commas(uint64_t(it.needed)) +
        " bytes, and the device allows " + with_commas(uint64_t(it.allowed)) +
        ": decode on 'cpu', or compress with a smaller block_shape";
    PyErr_SetString(nb::module_::import_("boundpack.errors").attr("DeviceError").ptr(),
                    message.c_str());
  }
}

}  // namespace
}  // namespace bpk::gpu

namespace bpk {

void bind_planning(nb::module_& m) {
  nb::register_exception_translator(gpu::translate_too_small);
  gpu::bind_planner(m);
  gpu::bind_kernel_sizes(m);
}

}  // namespace bpk
