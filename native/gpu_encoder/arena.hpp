// Shares a few slabs of device memory out. Asking Python for each array would take too long.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace bpk::gpu {

class Arena {
 public:
  using Supply = std::function<void*(int64_t bytes)>;

  // The first slab has `slab_bytes`, and later ones a quarter of that, or what they must.
  Arena(const Supply& supply, int64_t slab_bytes) : supply_(supply), slab_bytes_(slab_bytes) {}

  // It must be released before the arena goes.
  std::shared_ptr<void> allocate(int64_t bytes);

 private:
  using Gaps = std::map<char*, int64_t>;  // their starts and sizes

  void release(size_t slab, char* start, int64_t bytes);

  const Supply& supply_;
  const int64_t slab_bytes_;
  std::mutex mutex_;
  std::vector<Gaps> slabs_;
};

}  // namespace bpk::gpu
