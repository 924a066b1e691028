// An HDF5 filter that hands its work to Python. It uses none of HDF5's symbols, so it serves any
// copy of that library in the process.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdlib>
#include <cstring>

namespace nb = nanobind;

namespace {

constexpr unsigned kDecoding = 0x100;

// H5Z_class2_t.
struct FilterClass {
  int version, id;
  unsigned encodes, decodes;
  const char* name;
  int (*can_apply)(int64_t, int64_t, int64_t);
  int (*set_local)(int64_t, int64_t, int64_t);
  size_t (*filter)(unsigned, size_t, const unsigned*, size_t, size_t*, void**);
};

// One for each copy of HDF5. The callables give None if they fail.
struct Slot {
  nb::handle prepare, code;
  FilterClass filter_class;
} slots[2];

// HDF5 may close files at exit, once Python has gone.
template <class Work>
size_t in_python(Work work) noexcept {
  if (!Py_IsInitialized()) return 0;
  nb::gil_scoped_acquire locked;
  nb::error_scope pending;
  try {
    return work();
  } catch (const nb::python_error& error) {
    // Ctrl-C cannot pass through HDF5, so it is pressed again, until its caller hears it.
    if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
    return 0;
  } catch (...) {
    return 0;
  }
}

template <int kSlot>
int set_local(int64_t properties, int64_t datatype, int64_t) {
  return in_python([=] { return !slots[kSlot].prepare(properties, datatype).is_none(); }) ? 1 : -1;
}

template <int kSlot>
size_t filter(unsigned flags, size_t count, const unsigned* parameters, size_t size,
              size_t* capacity, void** buffer) {
  return in_python([=]() -> size_t {
    nb::list words;
    for (size_t i = 0; i < count; ++i) words.append(parameters[i]);
    const nb::object result =
        slots[kSlot].code(bool(flags & kDecoding), words, nb::bytes(*buffer, size));
    if (result.is_none()) return 0;
    const auto bytes = nb::cast<nb::ndarray<const uint8_t, nb::c_contig>>(result);
    void* const copy = std::malloc(bytes.size());
    if (!copy) return 0;
    std::memcpy(copy, bytes.data(), bytes.size());
    std::free(*buffer);
    *buffer = copy;
    return *capacity = bytes.size();
  });
}

}  // namespace

NB_MODULE(_hdf5, m) {
  m.def("filter_class", [](bool second, int id, nb::object prepare, nb::object code) {
    slots[second] = {prepare.release(),
                     code.release(),
                     {1, id, 1, 1, "boundpack: import boundpack.hdf5 in Python", nullptr,
                      second ? set_local<1> : set_local<0>, second ? filter<1> : filter<0>}};
    return reinterpret_cast<uintptr_t>(&slots[second].filter_class);
  });
}
