#include "python_call.hpp"

#include <utility>

namespace bpk {
namespace {

using Clock = std::chrono::steady_clock;
// Each look for a signal has to win the GIL.
constexpr std::chrono::milliseconds kSignalInterval{50};

}  // namespace

PythonCall::PythonCall(int threads, nb::handle progress)
    : progress_(progress), next_look_(Clock::now() + kSignalInterval) {
  call_.size = sizeof call_, call_.threads = threads;
  call_.progress = report, call_.user = this;
}

int PythonCall::report(void* user, double fraction) {
  PythonCall& self = *static_cast<PythonCall*>(user);
  const bool is_news = !self.progress_.is_none() && fraction > self.reported_;
  if (!is_news && Clock::now() < self.next_look_) return 0;
  self.reported_ = fraction;
  const Locked locked;
  bool raised;
  surviving_exit([&] {
    raised = PyErr_CheckSignals();
    if (raised || !is_news) return;
    PyObject* const result = PyObject_CallFunction(self.progress_.ptr(), "d", fraction);
    raised = !result;
    Py_XDECREF(result);
  });
  if (raised) {
    const auto error = std::make_exception_ptr(nb::python_error());
    if (!self.raised_) self.raised_ = error;
  }
  self.next_look_ = Clock::now() + kSignalInterval;
  return raised;
}

void PythonCall::finish(bpk_status status) {
  if (raised_) std::rethrow_exception(std::exchange(raised_, nullptr));
  if (status != BPK_OK) fail(status, call_.message);
}

}  // namespace bpk
