#include "base/memory.hpp"

#include <thread>
#include <vector>

#include "base/boxes.hpp"
#include "base/cache_lock.hpp"
#include "base/errors.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace bpk {
namespace {

constexpr int64_t kLine = 64, kHugePage = 1 << 21;
// Smaller blocks stay with the allocator anyway, and larger ones would be held for little gain.
constexpr size_t kLeastSpare = 1 << 17, kMostSpare = 32 << 20;
constexpr size_t kAllSpares = 64 << 20;
// Beyond this, spares that do not fit make way for a new block, so that they add little to a peak.
constexpr size_t kIdleSpares = 12 << 20;

struct Block {
  std::unique_ptr<char[]> memory;
  size_t size = 0;
  std::thread::id user{};  // in whose cache it may still be
};

class Spares {
 public:
  Block take(size_t size) {
    std::vector<Block> dropped;  // after the lock is released
    const auto lock = lock_spares();
    auto best = blocks_.end();
    for (auto it = blocks_.end(); it != blocks_.begin();) {
      if ((--it)->size < size || it->size > size + size / 2) continue;
      const bool is_own = it->user == std::this_thread::get_id();
      if (is_own || best == blocks_.end()) best = it;
      if (is_own) break;
    }
    if (best != blocks_.end()) return remove(best);
    for (const size_t before = bytes_; bytes_ > kIdleSpares && before - bytes_ < size;)
      dropped.push_back(remove(blocks_.begin()));
    return {};
  }

  void give(Block block) noexcept {
    block.user = std::this_thread::get_id();
    const auto lock = lock_spares();
    while (bytes_ + block.size > kAllSpares) remove(blocks_.begin());
    bytes_ += block.size, blocks_.push_back(std::move(block));
  }

  // It outlives every thread.
  static Spares& all() {
    static Spares& spares = *new Spares;
    return spares;
  }

 private:
  Spares() { blocks_.reserve(kAllSpares / kLeastSpare); }

  Block remove(std::vector<Block>::iterator place) {
    Block block = std::move(*place);
    return bytes_ -= block.size, blocks_.erase(place), std::move(block);
  }

  std::vector<Block> blocks_;  // the oldest first
  size_t bytes_ = 0;
};

// A sanitizer must see each block's own end and life.
bool is_recycled([[maybe_unused]] size_t size) {
#ifdef BOUNDPACK_FUZZ
  return false;
#else
  return size >= kLeastSpare && size <= kMostSpare;
#endif
}

struct Lease {
  Block block;
  ~Lease() {
    if (is_recycled(block.size)) Spares::all().give(std::move(block));
  }
};

}  // namespace

std::shared_ptr<void> allocate(int64_t bytes) {
  const int64_t page = bytes >= kHugePage ? kHugePage : kLine;
  const size_t size = addressable(capped_product(ceil_div(bytes, page) + 1, page));
  const auto lease = std::make_shared<Lease>();
  Block& block = lease->block;
  if (is_recycled(size)) block = Spares::all().take(size);
  const bool is_new = !block.memory;
  // The allocator keeps plain blocks for the next call, but maps aligned ones anew.
  if (is_new) block.memory.reset(new char[size]), block.size = size;
  char* const first = block.memory.get();
  char* const start = first + (-reinterpret_cast<uintptr_t>(first) & uintptr_t(page - 1));
  if (is_new && page == kHugePage) prefer_huge_pages(start, int64_t(size) - kHugePage);
  return {lease, start};
}

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  const auto skipped = int64_t(-reinterpret_cast<uintptr_t>(start) & uintptr_t(kHugePage - 1));
  if (const int64_t pages = (bytes - skipped) / kHugePage; pages > 0)
    madvise(static_cast<char*>(start) + skipped, size_t(pages * kHugePage), MADV_HUGEPAGE);
#endif
}

}  // namespace bpk
