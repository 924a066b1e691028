// The lock for caches that threads share. A process may fork while another thread holds it.
#pragma once

#include <mutex>

namespace bpk {

// One for the whole library, so hold it only to look something up or to put it in.
std::unique_lock<std::mutex> lock_caches();

}  // namespace bpk
