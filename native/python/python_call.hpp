// Calls the C API for Python: without the GIL, and with progress, Ctrl-C and exceptions.
#pragma once

#include <chrono>
#include <exception>

#include "binding.hpp"

namespace bpk {

class PythonCall {
 public:
  // `progress` is a callable or None, and outlives this.
  PythonCall(int threads, nb::handle progress);
  PythonCall(const PythonCall&) = delete;

  // `function` takes a bpk_call* and gives a status. Any but BPK_OK is thrown.
  template <class Function>
  void run(Function&& function) {
    std::optional<Unlocked> unlocked(std::in_place);
    const bpk_status status = function(&call_);
    unlocked.reset();
    finish(status);
  }

  // For a callback's catch block: `run` will throw this exception, unless it has an earlier one.
  void keep_exception() {
    if (!raised_) raised_ = std::current_exception();
  }

 private:
  static int report(void* self, double fraction);
  void finish(bpk_status status);

  bpk_call call_{};
  const nb::handle progress_;
  double reported_ = 0;
  std::chrono::steady_clock::time_point next_look_;  // for signals
  std::exception_ptr raised_;
};

}  // namespace bpk
