// The lock for caches that threads share. A process may fork while another thread holds it.
#pragma once

#include <mutex>

namespace bpk {

// One for the whole library, so hold it only to look something up or to put it in.
std::unique_lock<std::mutex> lock_caches();
// For spare blocks of memory, which a cache may free while it holds the other.
std::unique_lock<std::mutex> lock_spares();

}  // namespace bpk
