// One CUDA stream, with memory on the device and pinned memory beside it.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

#include "arena.hpp"
#include "base/cell_type.hpp"
#include "cuda/jobs.cuh"

namespace bpk::gpu {

// Its message is the driver's status.
struct DriverFailure : std::runtime_error {
  explicit DriverFailure(int status) : runtime_error(std::to_string(status)) {}
};

// A function of a file in cuda/, whose traits are a type of cells; or with no file, a graph.
struct KernelName {
  std::string_view file, function;
  std::array<int, 6> traits{};

  bool operator<(const KernelName& other) const {
    return std::tie(traits, function, file) < std::tie(other.traits, other.function, other.file);
  }
};

struct LoadedKernel {
  void* function;
  unsigned rows, shared_bytes;  // a thread block's workgroups, and the memory for all of them
};

// Whoever has loaded CUDA's driver passes its functions on, so that nothing links to it.
class Driver {
 public:
  struct Functions {
    int (*cuCtxSetCurrent)(void* context);
    int (*cuLaunchKernel)(void* function, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned, unsigned shared_bytes, void* stream, void** parameters,
                          void** extra);
    int (*cuMemcpyAsync)(uint64_t target, uint64_t source, size_t bytes, void* stream);
    int (*cuMemsetD8Async)(uint64_t target, unsigned char value, size_t bytes, void* stream);
    int (*cuStreamSynchronize)(void* stream);
  };
  using Load = std::function<LoadedKernel(const KernelName&)>;

  Driver(const Functions& functions, void* context) : functions(functions), context(context) {}
  LoadedKernel kernel(const KernelName& name, const Load& load);

  const Functions functions;
  void* const context;

 private:
  std::mutex mutex_;
  std::map<KernelName, LoadedKernel> kernels_;
};

// What a queue gets from its owner, who keeps the memory until the queue has gone.
struct Supplies {
  void* stream;
  Driver::Load load;
  Arena::Supply device_memory, pinned_memory;
};

class Queue {
 public:
  Queue(Driver& driver, Supplies supplies, int64_t slab_bytes);
  ~Queue();

  // All the other methods need this.
  std::unique_lock<std::recursive_mutex> enter();

  // Memory that is released may be given out again at once, since the stream keeps the order.
  std::shared_ptr<void> allocate(int64_t bytes) { return arena_.allocate(bytes); }

  // Pinned memory, which kernels can reach. It lasts until the first call of this after a wait.
  template <class T>
  T* stage(size_t count) {
    return static_cast<T*>(stage_bytes(count * sizeof(T)));
  }
  template <class T>
  const T* staged(const T* items, size_t count) {
    return static_cast<T*>(std::memcpy(stage<T>(count), items, count * sizeof(T)));
  }
  template <class T>
  std::shared_ptr<T> uploaded(const T* items, size_t count) {
    const std::shared_ptr<void> memory = allocate(int64_t(count * sizeof(T)));
    copy(memory.get(), staged(items, count), count * sizeof(T));
    return std::static_pointer_cast<T>(memory);
  }
  // Into staged memory.
  template <class T>
  const T* download(const T* items, size_t count) {
    T* const target = stage<T>(count);
    return copy(target, items, count * sizeof(T)), target;
  }

  // Between the device's memory and pinned memory, in any way.
  void copy(void* target, const void* source, size_t bytes);
  void zero(void* target, size_t bytes);
  template <class Job>
  void launch(std::string_view file, std::string_view function, CellType type, int64_t groups,
              Job job, unsigned threads = jobs::kThreads) {
    void* parameters[] = {&job};
    launch({file, function, {type.kind, type.size}}, groups, threads, parameters);
  }
  // It takes its buffers, and then its arguments.
  void launch_graph(std::string_view function, const std::array<int, 6>& traits, int64_t groups,
                    unsigned lanes, std::initializer_list<const void*> buffers,
                    std::initializer_list<int64_t> arguments);
  void wait();

 private:
  void* stage_bytes(size_t bytes);
  void launch(const KernelName& name, int64_t groups, unsigned threads, void** parameters);

  Driver& driver_;
  const Supplies supplies_;
  Arena arena_;
  std::recursive_mutex mutex_;
  char* pinned_ = nullptr;
  size_t pinned_size_ = 0, pinned_used_ = 0;
  bool has_waited_ = false;
};

// For a kernel that takes `each` items in a workgroup, and loops over the rest.
inline int64_t groups_for(int64_t items, int64_t each = jobs::kThreads * jobs::kAtOnce,
                          int64_t most = 512) {
  return std::clamp<int64_t>((items + each - 1) / each, 1, most);
}

}  // namespace bpk::gpu
