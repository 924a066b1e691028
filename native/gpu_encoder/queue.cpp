#include "queue.hpp"

#include <utility>

namespace bpk::gpu {
namespace {

constexpr size_t kLeastPinned = 1 << 23;

void check(int status) {
  if (status) throw DriverFailure(status);
}

}  // namespace

// Loading may wait for Python, so it holds no lock.
LoadedKernel Driver::kernel(const KernelName& name, const Load& load) {
  std::unique_lock lock(mutex_);
  if (const auto found = kernels_.find(name); found != kernels_.end()) return found->second;
  lock.unlock();
  const LoadedKernel loaded = load(name);
  lock.lock();
  return kernels_[name] = loaded;
}

Queue::Queue(Driver& driver, Supplies supplies, int64_t slab_bytes)
    : driver_(driver),
      supplies_(std::move(supplies)),
      arena_(supplies_.device_memory, slab_bytes) {}

// Even after a failure, no kernel may be left with the memory.
Queue::~Queue() {
  driver_.functions.cuCtxSetCurrent(driver_.context);
  driver_.functions.cuStreamSynchronize(supplies_.stream);
}

std::unique_lock<std::recursive_mutex> Queue::enter() {
  check(driver_.functions.cuCtxSetCurrent(driver_.context));
  return std::unique_lock(mutex_);
}

void* Queue::stage_bytes(size_t bytes) {
  if (std::exchange(has_waited_, false)) pinned_used_ = 0;
  bytes = (bytes + 255) / 256 * 256;
  if (pinned_used_ + bytes > pinned_size_) {
    const size_t size = std::max({kLeastPinned, 2 * pinned_size_, bytes});
    pinned_ = static_cast<char*>(supplies_.pinned_memory(int64_t(size)));
    pinned_size_ = size, pinned_used_ = 0;
  }
  return pinned_ + std::exchange(pinned_used_, pinned_used_ + bytes);
}

void Queue::copy(void* target, const void* source, size_t bytes) {
  if (!bytes) return;
  check(driver_.functions.cuMemcpyAsync(reinterpret_cast<uintptr_t>(target),
                                        reinterpret_cast<uintptr_t>(source), bytes,
                                        supplies_.stream));
}

void Queue::zero(void* target, size_t bytes) {
  if (!bytes) return;
  check(driver_.functions.cuMemsetD8Async(reinterpret_cast<uintptr_t>(target), 0, bytes,
                                          supplies_.stream));
}

void Queue::launch(const KernelName& name, int64_t groups, unsigned threads, void** parameters) {
  if (!groups) return;
  const auto [function, rows, shared_bytes] = driver_.kernel(name, supplies_.load);
  check(driver_.functions.cuLaunchKernel(function, unsigned((groups + rows - 1) / rows), 1, 1,
                                         threads, rows, 1, shared_bytes, supplies_.stream,
                                         parameters, nullptr));
}

void Queue::launch_graph(std::string_view function, const std::array<int, 6>& traits,
                         int64_t groups, unsigned lanes, std::initializer_list<const void*> buffers,
                         std::initializer_list<int64_t> arguments) {
  std::vector<int64_t> values;
  for (const void* buffer : buffers) values.push_back(int64_t(reinterpret_cast<uintptr_t>(buffer)));
  values.insert(values.end(), arguments), values.push_back(groups);
  std::vector<void*> parameters;
  for (int64_t& value : values) parameters.push_back(&value);
  launch({{}, function, traits}, groups, lanes, parameters.data());
}

void Queue::wait() {
  check(driver_.functions.cuStreamSynchronize(supplies_.stream));
  has_waited_ = true;
}

}  // namespace bpk::gpu
