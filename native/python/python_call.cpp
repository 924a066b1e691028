#include "python_call.hpp"

#include <thread>
#include <utility>

namespace bpk {
namespace {

using Clock = std::chrono::steady_clock;
// Each look for a signal has to win the GIL.
constexpr std::chrono::milliseconds kSignalInterval{50};

// An interpreter that is ending unwinds any daemon thread that asks for the GIL, which would abort
// the process at the first noexcept function. Such a thread sleeps here instead.
template <class Step>
void surviving_exit(Step step) {
  struct Sleeper {
    bool unwinding = true;
    ~Sleeper() {
      while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } sleeper;
  step();
  sleeper.unwinding = false;
}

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
  PyGILState_STATE state;
  bool raised;
  surviving_exit([&] {
    state = PyGILState_Ensure();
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
  PyGILState_Release(state);
  self.next_look_ = Clock::now() + kSignalInterval;
  return raised;
}

void PythonCall::finish(PyThreadState* thread, bpk_status status) {
  surviving_exit([&] { PyEval_RestoreThread(thread); });
  if (raised_) std::rethrow_exception(std::exchange(raised_, nullptr));
  if (status != BPK_OK) fail(status, call_.message);
}

}  // namespace bpk
