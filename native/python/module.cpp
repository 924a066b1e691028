// The module boundpack._native: its errors, and what all the codecs share.
#include <nanobind/stl/string.h>

#include "binding.hpp"
#include "format/note.hpp"
#include "kernels/kernels.hpp"

namespace bpk {

void bind_reading(nb::module_& m);
void bind_planning(nb::module_& m);
void bind_staging(nb::module_& m);
void bind_device_writing(nb::module_& m);
void bind_learned(nb::module_& m);
void bind_hdf5(nb::module_& m);

namespace {

constexpr std::pair<const char*, InstructionSet> kInstructionSets[] = {
    {"avx2", InstructionSet::kAvx2},
    {"sse4", InstructionSet::kSse4},
    {"portable", InstructionSet::kPortable}};

void bind_instruction_sets(nb::module_& m) {
  m.def("instruction_sets", [] {
    std::vector<std::string> names;
    for (const auto& [name, set] : kInstructionSets)
      if (is_available(set)) names.push_back(name);
    return names;
  });
  m.def("use_instruction_set", [](const std::string& wanted) {
    for (const auto& [name, set] : kInstructionSets)
      if (wanted == name) return use_instruction_set(set);
    fail(BPK_BAD_ARGUMENT, "there is no instruction set " + wanted);
  });
}

void bind_bytes(nb::module_& m) {
  m.def("checksums", [](Flat<const uint8_t> data, const Numbers& bounds, uint32_t seed) {
    std::vector<uint32_t> sums;
    Unlocked unlocked;
    for (size_t i = 1; i < bounds.size(); ++i)
      sums.push_back(checksum(span_of(data).slice(bounds[i - 1], bounds[i] - bounds[i - 1]), seed));
    return sums;
  });
  m.def("with_note", [](nb::bytes stream, nb::bytes note) {
    return as_bytes(
        with_note({stream.data(), int64_t(stream.size())}, {note.data(), int64_t(note.size())}));
  });
  m.def("pack_numbers", [](Flat<const int64_t> numbers) {
    Writer writer;
    writer.numbers({numbers.data(), numbers.data() + numbers.size()});
    return as_bytes(writer.data);
  });
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (error.status == BPK_BAD_ARGUMENT) return PyErr_SetString(PyExc_ValueError, error.what());
    if (error.status == BPK_NO_MEMORY) return PyErr_SetString(PyExc_MemoryError, error.what());
    const char* name = error.status == BPK_CORRUPT ? "CorruptStreamError"
                       : error.status == BPK_LIMIT ? "LimitError"
                                                   : "UnsupportedStreamError";
    PyErr_SetString(nb::module_::import_("boundpack.errors").attr(name).ptr(), error.what());
  }
}

}  // namespace
}  // namespace bpk

NB_MODULE(_native, m) {
  using namespace bpk;
  nb::set_leak_warnings(false);  // what a traceback or daemon thread holds at exit is no leak
  nb::register_exception_translator(translate);
  bind_instruction_sets(m);
  bind_bytes(m);
  bind_writing(m);
  bind_programs(m);
  bind_learned(m);
  bind_hdf5(m);
  image::bind_images(m);
  pixels::bind_pixels(m);
  serving::bind_serving(m);
  bind_reading(m);
  bind_planning(m);
  bind_staging(m);
  bind_device_writing(m);
}
