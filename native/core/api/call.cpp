#include "api/call.hpp"

#include <algorithm>
#include <cstdio>
#include <new>

namespace bpk {
namespace {

// More than the largest part that the encoder writes can need.
constexpr int64_t kDefaultWorkBytes = int64_t(4) << 30;

}  // namespace

Call::Call(const bpk_call* given)
    : reporter(given ? given->progress : nullptr, given ? given->user : nullptr),
      workers(given ? given->threads : 0),
      max_work_bytes(given && given->max_work_bytes
                         ? int64_t(std::min<uint64_t>(given->max_work_bytes, INT64_MAX))
                         : kDefaultWorkBytes) {}

bpk_status status_of_exception(bpk_call* call) noexcept {
  const auto said = [call](bpk_status status, const char* text) {
    if (call && call->size >= sizeof *call)
      std::snprintf(call->message, sizeof call->message, "%s", text);
    return status;
  };
  try {
    throw;
  } catch (const Error& error) {
    return said(error.status, error.what());
  } catch (const std::bad_alloc&) {
    return said(BPK_NO_MEMORY, "out of memory");
  } catch (const std::length_error&) {
    return said(BPK_NO_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return said(BPK_BAD_ARGUMENT, error.what());
  } catch (...) {
    return said(BPK_CANCELLED, "a callback has thrown");
  }
}

}  // namespace bpk

unsigned bpk_version(void) { return BOUNDPACK_VERSION; }
