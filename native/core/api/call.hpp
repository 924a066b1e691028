// What every function of the C API does around its work.
#pragma once

#include <type_traits>

#include "base/workers.hpp"

namespace bpk {

// One call's threads, progress and limits.
struct Call {
  explicit Call(const bpk_call* given);

  const DefaultRounding rounding;
  Reporter reporter;
  Progress progress{reporter};
  Workers workers;
  int64_t max_work_bytes;
};

// For use in a catch block: the status of the exception, whose message it leaves in `call`.
bpk_status status_of_exception(bpk_call* call) noexcept;

// `work` takes a Call, and returns a status or nothing.
template <class Work>
bpk_status guarded(bpk_call* given, Work&& work) noexcept {
  try {
    require(!given || given->size >= sizeof(bpk_call), "bpk_call.size is not its size");
    if (given) given->message[0] = 0;
    Call call(given);
    if constexpr (std::is_void_v<decltype(work(call))>)
      return work(call), BPK_OK;
    else
      return work(call);
  } catch (...) {
    return status_of_exception(given);
  }
}

}  // namespace bpk
