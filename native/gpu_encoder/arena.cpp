#include "arena.hpp"

#include <algorithm>

namespace bpk::gpu {

// From the smallest gap that fits.
std::shared_ptr<void> Arena::allocate(int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  bytes = (bytes / kAlignment + 1) * kAlignment;
  std::unique_lock lock(mutex_);
  size_t slab = slabs_.size();
  Gaps::iterator gap;
  for (size_t number = 0; number < slabs_.size(); ++number)
    for (auto it = slabs_[number].begin(); it != slabs_[number].end(); ++it)
      if (it->second >= bytes && (slab == slabs_.size() || it->second < gap->second))
        slab = number, gap = it;
  if (slab == slabs_.size()) {
    const int64_t size =
        std::max(bytes, slab_bytes_ / (slabs_.empty() ? 1 : 4) / kAlignment * kAlignment);
    char* const start = static_cast<char*>(supply_(size));
    gap = slabs_.emplace_back().emplace(start, size).first;
  }
  char* const start = gap->first + (gap->second -= bytes);
  if (!gap->second) slabs_[slab].erase(gap);
  lock.unlock();
  return {start, [this, slab, bytes](char* it) { release(slab, it, bytes); }};
}

void Arena::release(size_t slab, char* start, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  Gaps& gaps = slabs_[slab];
  auto next = gaps.lower_bound(start);
  if (next != gaps.end() && next->first == start + bytes)
    bytes += next->second, next = gaps.erase(next);
  if (next != gaps.begin() && std::prev(next)->first + std::prev(next)->second == start)
    std::prev(next)->second += bytes;
  else
    gaps.emplace_hint(next, start, bytes);
}

}  // namespace bpk::gpu
