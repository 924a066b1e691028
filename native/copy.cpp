// Copies memory on several threads. Python's own would each have to win the GIL first.
#include <atomic>
#include <system_error>
#include <thread>

#include "kernels.hpp"

namespace BOUNDPACK_ISA {

void copy_bytes(const uint8_t* source, int64_t size, uint8_t* target, int threads) {
  constexpr int64_t kPiece = 1 << 19;
  std::atomic<int64_t> taken{0};
  auto work = [&] {
    for (int64_t at; (at = taken.fetch_add(kPiece)) < size;)
      std::memcpy(target + at, source + at, std::min(kPiece, size - at));
  };
  std::vector<std::thread> helpers;
  helpers.reserve(threads);
  try {
    while (--threads) helpers.emplace_back(work);
  } catch (const std::system_error&) {
    // The threads that did start do all the work.
  }
  work();
  for (std::thread& helper : helpers) helper.join();
}

}  // namespace BOUNDPACK_ISA
