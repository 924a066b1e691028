// Working memory. Large blocks are recycled, since fresh pages cost more than most passes over
// them.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>

namespace bpk {

// Uninitialised and aligned to the cache; a large one lies on huge pages, where there are any.
std::shared_ptr<void> allocate(int64_t bytes);

// For fresh memory that is about to be filled.
void prefer_huge_pages(void* start, int64_t bytes);

// Allocated memory that only grows.
class Scratch {
 public:
  template <class T>
  T* reserve(size_t count) {
    if (count * sizeof(T) > capacity_) {
      memory_.reset(), capacity_ = 0;
      memory_ = allocate(int64_t(count * sizeof(T))), capacity_ = count * sizeof(T);
    }
    return static_cast<T*>(memory_.get());
  }

  template <class T>
  T* zeros(size_t count) {
    return static_cast<T*>(std::memset(reserve<T>(count), 0, count * sizeof(T)));
  }

 private:
  std::shared_ptr<void> memory_;
  size_t capacity_ = 0;
};

}  // namespace bpk
