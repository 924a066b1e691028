// The HDF5 filter, with Python as its host.
#include <chrono>
#include <memory>

#include "../hdf5/filter.hpp"
#include "binding.hpp"

namespace bpk {
namespace hdf5 {
namespace {

using Clock = std::chrono::steady_clock;

// Python calls this between instructions. The first after a read or write is often in a callback of
// h5py's weak references, which would swallow the exception.
int raise_outside_callbacks(void* raised) {
  PyObject* const globals = PyEval_GetGlobals();
  PyObject* const name = globals ? PyDict_GetItemString(globals, "__name__") : nullptr;
  if (name && PyUnicode_Check(name) && !PyUnicode_CompareWithASCIIString(name, "weakref") &&
      !Py_AddPendingCall(raise_outside_callbacks, raised))
    return 0;
  std::unique_ptr<nb::python_error>(static_cast<nb::python_error*>(raised))->restore();
  return -1;
}

class Python final : public Host {
 public:
  nb::handle module;  // none once Python begins to exit, after which HDF5 may still close files

  void report(const char* message) override {
    if (!module) return;
    Locked locked;
    call<nb::object>("_report", message);
  }
  // What a signal's handler raises cannot pass through HDF5, so it waits for HDF5's caller.
  void before_chunk() override {
    thread_local Clock::time_point next_look;
    if (!module || Clock::now() < next_look) return;
    Locked locked;
    nb::error_scope pending;
    bool raised;
    surviving_exit([&] { raised = PyErr_CheckSignals(); });
    if (raised) Py_AddPendingCall(raise_outside_callbacks, new nb::python_error());
    next_look = Clock::now() + std::chrono::milliseconds(10);  // each look has to win the GIL
  }
  Words for_new_dataset(Words words, const Words& request) override {
    const bool asked = module && !request.empty() && request[0] == kPending;
    return asked ? call<Words>("_for_new_dataset", words, request) : words;
  }
  Words for_chunk(Words words) override {
    return module ? call<Words>("_for_chunk", words) : words;
  }
  std::optional<Bytes> compress_best(const Words& words, ByteSpan chunk) override {
    if (!module) return {};
    Locked locked;
    const auto stream =
        call<nb::bytes>("_compress_best", words, nb::bytes(chunk.data, size_t(chunk.size)));
    return ByteSpan(stream.data(), int64_t(stream.size())).copy();
  }

 private:
  template <class Result, class... Arguments>
  Result call(const char* name, const Arguments&... arguments) {
    Locked locked;
    nb::error_scope pending;
    try {
      return nb::cast<Result>(call_python(module.attr(name), arguments...));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_KeyboardInterrupt))
        fail(BPK_BAD_ARGUMENT, nb::str(error.value()).c_str());
      // It cannot pass through HDF5, so it is pressed again for HDF5's caller.
      PyErr_SetInterrupt();
      fail(BPK_CANCELLED, "interrupted");
    }
  }
} python;

}  // namespace

Host& host() { return python; }

}  // namespace hdf5

void bind_hdf5(nb::module_& m) {
  m.def("hdf5_filter_class", [] { return reinterpret_cast<uintptr_t>(&hdf5::kFilterClass); });
  m.def(
      "set_hdf5_host",
      [](nb::object module) {
        hdf5::python.module = module.is_none() ? nb::handle() : module.release();
      },
      "module"_a.none());
}

}  // namespace bpk
