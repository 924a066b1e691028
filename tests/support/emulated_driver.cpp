// The few functions of CUDA's driver that the encoder calls. Each is done when it returns, and the
// device's memory is locked in between, so that the host crashes if it reads there.
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <mutex>

static std::mutex mutex;
static std::map<void*, size_t> allocations;

struct Unlocked {
  std::lock_guard<std::mutex> guard{mutex};
  Unlocked() { protect(PROT_READ | PROT_WRITE); }
  ~Unlocked() { protect(PROT_NONE); }
  void protect(int access) {
    for (const auto [start, size] : allocations) mprotect(start, size, access);
  }
};

extern "C" {

// Full of noise, so that reading what was never written shows.
void* allocate(size_t size) {
  const Unlocked unlocked;
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return allocations[start] = size, std::memset(start, 0xA7, size);
}

void release(void* start) {
  const Unlocked unlocked;
  munmap(start, allocations[start]), allocations.erase(start);
}

int cuCtxSetCurrent(void*) { return 0; }
int cuStreamSynchronize(void*) { return 0; }

int cuLaunchKernel(int (*launch)(unsigned, unsigned, void**), unsigned groups, unsigned, unsigned,
                   unsigned lanes, unsigned, unsigned, unsigned, void*, void** parameters, void**) {
  const Unlocked unlocked;
  return launch(groups, lanes, parameters) ? 719 : 0;  // some lanes miss a barrier
}

int cuMemcpyAsync(void* target, const void* source, size_t size, void*) {
  const Unlocked unlocked;
  return std::memcpy(target, source, size), 0;
}

int cuMemsetD8Async(void* target, unsigned char value, size_t size, void*) {
  const Unlocked unlocked;
  return std::memset(target, value, size), 0;
}
}
