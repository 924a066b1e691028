// Python's lock, taken and given up in ways that a daemon thread survives at exit.
#pragma once

#include <nanobind/nanobind.h>

#include <thread>

namespace bpk {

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

class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() {
    surviving_exit([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* const thread_;
};

class Locked {
 public:
  Locked() {
    surviving_exit([this] { state_ = PyGILState_Ensure(); });
  }
  Locked(const Locked&) = delete;
  ~Locked() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// Python code gives the lock up now and then, and has to ask for it again.
template <class... Arguments>
nanobind::object call_python(const nanobind::object& callable, const Arguments&... arguments) {
  const nanobind::tuple given = nanobind::make_tuple(arguments...);
  PyObject* result;
  surviving_exit([&] { result = PyObject_CallObject(callable.ptr(), given.ptr()); });
  if (!result) throw nanobind::python_error();
  return nanobind::steal(result);
}

}  // namespace bpk
