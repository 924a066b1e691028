// Copies bytes to the pinned memory that a GPU takes them from.
#include <atomic>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/workers.hpp"
#include "binding.hpp"

namespace bpk {
namespace {

constexpr int64_t kStagedPiece = 1 << 18;

// Past the caches where it can: a device reads lines that cores still hold at half the speed.
void copy_for_device(const uint8_t* source, uint8_t* target, size_t size) {
  size_t done = 0;
#ifdef __SSE2__
  if (size >= 4096) {
    std::copy_n(source, done = -reinterpret_cast<uintptr_t>(target) % 64, target);
    for (; done + 16 <= size; done += 16)
      _mm_stream_si128(reinterpret_cast<__m128i*>(target + done),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(source + done)));
    _mm_sfence();
  }
#endif
  std::copy(source + done, source + size, target + done);
}

// Python's own threads would each have to win the GIL. While the others go on, the calling thread
// tells `ready` how many of the first bytes are there, whenever that has grown by `step`.
void stage_bytes(Flat<const uint8_t> source, Flat<uint8_t> target, int threads, int64_t step,
                 const nb::object& ready) {
  require(source.size() <= target.size() && threads > 0, "the target is too small");
  const auto size = int64_t(source.size());
  std::vector<std::atomic<bool>> copied(size_t(ceil_div(size, kStagedPiece)));
  const std::thread::id caller = std::this_thread::get_id();
  int64_t done = 0, told = 0;
  const auto tell = [&](int64_t count) {
    const Locked locked;
    call_python(ready, told = count);
  };
  const Unlocked unlocked;
  Workers workers(threads);
  workers.each(int64_t(copied.size()), [&](int64_t piece) {
    const int64_t at = piece * kStagedPiece;
    copy_for_device(source.data() + at, target.data() + at,
                    size_t(std::min(kStagedPiece, size - at)));
    copied[size_t(piece)] = true;
    if (std::this_thread::get_id() != caller) return;
    while (done + kStagedPiece <= size && copied[size_t(done / kStagedPiece)]) done += kStagedPiece;
    if (done - told >= step) tell(done);
  });
  if (told) tell(size);  // before the threads end, which takes a while
}

}  // namespace

void bind_staging(nb::module_& m) { m.def("stage_bytes", stage_bytes); }

}  // namespace bpk
