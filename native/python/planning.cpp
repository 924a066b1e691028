// Plans for the GPU decoder. Their records are NumPy's structured arrays over the plan's memory.
#include "decode/block_selection.hpp"
#include "decode/plan.hpp"
#include "program/model.hpp"
#include "reading.hpp"

namespace bpk {
namespace {

struct Field {
  const char* name;
  size_t offset, size;
};

// Within bind_record's list, for its `Record`.
#define FIELD(name) {#name, offsetof(Record, name), sizeof(Record::name)}

template <class Record>
nb::handle record_type;  // the module's attribute keeps it alive
nb::handle make_array;   // numpy.ndarray, which is quicker than a view with another dtype

template <class Record>
void bind_record(nb::module_& m, const char* name, std::initializer_list<Field> fields) {
  nb::list listed;
  size_t end = 0;
  for (const Field& it : fields) {
    require(it.offset == end, "a record's fields are not listed in order");
    listed.append(it.size == 8 ? nb::make_tuple(it.name, "i8")
                               : nb::make_tuple(it.name, "i8", it.size / 8));
    end += it.size;
  }
  require(end == sizeof(Record), "a record's fields are not all listed");
  const nb::object type = nb::module_::import_("numpy").attr("dtype")(listed);
  m.attr(name) = type, record_type<Record> = type;
}

template <class Owner, class Record>
auto array_of(std::vector<Record> Owner::* member) {
  return [member](nb::handle self) {
    const std::vector<Record>& items = nb::cast<const Owner&>(self).*member;
    using Words = nb::ndarray<nb::numpy, const int64_t>;
    nb::object words = Words(items.data(), {items.size() * sizeof(Record) / 8}, self).cast();
    if constexpr (!std::is_same_v<Record, int64_t>)
      words = make_array(items.size(), record_type<Record>, words);
    return words;
  };
}

void bind_records(nb::module_& m) {
  {
    using Record = PlannedBand;
    // clang-format off
    bind_record<Record>(m, "PLANNED_BAND", {
        FIELD(layer), FIELD(shape), FIELD(block), FIELD(start), FIELD(extent), FIELD(cells),
        FIELD(layout), FIELD(anchored), FIELD(block_cells), FIELD(block_width), FIELD(block_steps),
        FIELD(low), FIELD(high), FIELD(cap), FIELD(step), FIELD(bias), FIELD(precision),
        FIELD(weights), FIELD(first_block), FIELD(blocks), FIELD(single_states),
        FIELD(first_parameter), FIELD(batch_weights)});
    // clang-format on
  }
  {
    using Record = PlannedNode;
    bind_record<Record>(m, "PLANNED_NODE",
                        {FIELD(shape), FIELD(band), FIELD(low), FIELD(high), FIELD(axis),
                         FIELD(skipped), FIELD(linear)});
  }
  {
    using Record = BlockRecord;
    bind_record<Record>(m, "PLANNED_BLOCK",
                        {FIELD(start), FIELD(words), FIELD(states), FIELD(seed)});
  }
  {
    using Record = PlannedGroup;
    bind_record<Record>(m, "PLANNED_GROUP", {FIELD(start), FIELD(words), FIELD(checksum)});
  }
  {
    using Record = PlannedEntries;
    bind_record<Record>(m, "PLANNED_ENTRIES", {FIELD(first), FIELD(count)});
  }
}

// None for a stored part.
nb::object grid_of(const BoxPlan& plan) {
  if (!plan.part->coded) return nb::none();
  const Grid& grid = plan.part->coded->grid;
  nb::dict fields;
  fields["letter"] = nb::str(&grid.kind, 1), fields["size"] = grid.size;
  fields["linear"] = grid.linear, fields["origin"] = int64_t(grid.origin);
  fields["step"] = grid.step, fields["exponent"] = grid.exponent, fields["last"] = grid.last;
  fields["lowest"] = grid.lowest, fields["highest"] = grid.highest;
  fields["low_bits"] = grid.low_bits, fields["substitutes"] = grid.substitutes;
  fields["correction"] = grid.correction;
  return std::move(fields);
}

const SpecialCells& special_of(const BoxPlan& plan) {
  static const SpecialCells none;
  const auto& coded = plan.part->coded;
  return coded && coded->special ? *coded->special : none;
}

// None, or its flags, start, step, first term and slopes.
nb::object progression_of(const BoxPlan& plan) {
  const auto& coded = plan.part->coded;
  if (!coded || !coded->progression) return nb::none();
  const Progression& it = *coded->progression;
  return nb::make_tuple(it.divides, it.single, it.start, it.step, it.first, it.slopes);
}

void bind_plan(nb::module_& m) {
  nb::class_<PlannedLayer>(m, "PlannedLayer")
      .def_ro("name", &PlannedLayer::name)
      .def_ro("first_band", &PlannedLayer::first_band)
      .def_ro("end_band", &PlannedLayer::end_band)
      .def_ro("resolutions", &PlannedLayer::resolutions)
      .def_ro("tile", &PlannedLayer::tile)
      .def_prop_ro("tables", array_of(&PlannedLayer::tables))
      .def_prop_ro("entries", array_of(&PlannedLayer::entries));
  nb::class_<BoxPlan>(m, "BoxPlan")
      .def("__init__",
           [](BoxPlan* self, const BoundStream& stream, const BoundPart& part, const Index& start,
              const Index& stop, bool whole_payload) {
             Unlocked unlocked;
             new (self) BoxPlan(*stream.stream, part.part, {start, stop}, whole_payload);
           })
      .def_prop_ro("ranges",
                   [](const BoxPlan& plan) {
                     nb::list ranges;
                     for (const auto& [start, stop, place] : plan.ranges)
                       ranges.append(nb::make_tuple(start, stop, place));
                     return ranges;
                   })
      .def_ro("buffer_size", &BoxPlan::buffer_size)
      .def_ro("layers", &BoxPlan::layers)
      .def_prop_ro("groups", array_of(&BoxPlan::groups))
      .def_prop_ro("blocks", array_of(&BoxPlan::blocks))
      .def_prop_ro("bands", array_of(&BoxPlan::bands))
      .def_prop_ro("tree", array_of(&BoxPlan::tree))
      .def_prop_ro("parameters", array_of(&BoxPlan::parameters))
      .def_prop_ro("program",
                   [](const BoxPlan& plan) {
                     const ByteSpan bytes = plan.model ? plan.model->program_bytes() : ByteSpan();
                     return nb::bytes(bytes.data, size_t(bytes.size));
                   })
      .def_prop_ro("grid", grid_of)
      .def_prop_ro("progression", progression_of)
      .def_prop_ro("palette", [](const BoxPlan& plan) { return special_of(plan).palette; })
      .def_prop_ro("first_is_mask",
                   [](const BoxPlan& plan) { return special_of(plan).first_is_mask; });
}

}  // namespace

void bind_planning(nb::module_& m) {
  make_array = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  bind_records(m);
  bind_plan(m);
  // The fields of array/gpu/parts.py's Part, or None for an empty one.
  m.def("outline_part", [](const BoundPart& bound) -> nb::object {
    const OpenPart& part = *bound.part;
    if (part.is_empty) return nb::none();
    nb::list repeats;
    for (size_t axis = 0; part.coded && axis < part.coded->repeats.size(); ++axis) {
      const Repeat& it = part.coded->repeats[axis];
      repeats.append(nb::make_tuple(part.shape[axis], it.run, it.phase, it.period, it.table));
    }
    const AxisMap axes = axes_of(part);
    const Index cells = part.coded ? reach(*part.coded) : Index{1, 1, 1, kStoredBlockCells};
    return nb::make_tuple(axes.part_shape, axes.roles, cells, part.payload.size(), repeats,
                          part.coded ? part.coded->transparent() : 0);
  });
  m.def("built_in_amplitudes", [] {
    return Numbers(built_in_amplitudes(), built_in_amplitudes() + kContexts * kSymbols);
  });
}

}  // namespace bpk
