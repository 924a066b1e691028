#include "base/cache_lock.hpp"

#if defined(__unix__) || defined(__APPLE__)
#include <pthread.h>
#endif

namespace bpk {
namespace {

std::mutex mutex;

#if defined(__unix__) || defined(__APPLE__)
// A fork waits for the lock, so that the child finds it free and every cache whole.
[[maybe_unused]] const int registered =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
#endif

}  // namespace

std::unique_lock<std::mutex> lock_caches() { return std::unique_lock(mutex); }

}  // namespace bpk
