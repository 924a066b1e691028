#include "base/cache_lock.hpp"

#if defined(__unix__) || defined(__APPLE__)
#include <pthread.h>
#endif

namespace bpk {
namespace {

std::mutex caches_mutex, spares_mutex;

#if defined(__unix__) || defined(__APPLE__)
// A fork waits for the locks, so that the child finds them free and every cache whole.
void lock_both() { caches_mutex.lock(), spares_mutex.lock(); }
void unlock_both() { spares_mutex.unlock(), caches_mutex.unlock(); }
[[maybe_unused]] const int registered = pthread_atfork(lock_both, unlock_both, unlock_both);
#endif

}  // namespace

std::unique_lock<std::mutex> lock_caches() { return std::unique_lock(caches_mutex); }
std::unique_lock<std::mutex> lock_spares() { return std::unique_lock(spares_mutex); }

}  // namespace bpk
