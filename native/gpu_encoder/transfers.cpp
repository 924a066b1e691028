// Moves cells between the host and the device, and within it.
#include "cuda_device.hpp"

namespace bpk::gpu {
namespace {

constexpr int64_t kStagedBytes = 1 << 22;  // at a time

bool is_dense(const Strided& merged) {
  return merged.shape.size() == 1 && merged.strides[0] == merged.cell_bytes;
}

jobs::Window window_of(const Strided& merged) {
  require(cell_count(merged.shape) <= INT32_MAX, "a window is too large for the device");
  jobs::Window window{
      merged.data, jobs::Word(cell_count(merged.shape)), int(merged.shape.size()), {}, {}};
  std::copy(merged.shape.begin(), merged.shape.end(), window.lengths);
  std::copy(merged.strides.begin(), merged.strides.end(), window.strides);
  return window;
}

const long long* staged(Queue& queue, const Numbers& numbers) {
  long long* const copy = queue.stage<long long>(numbers.size());
  return std::copy(numbers.begin(), numbers.end(), copy), copy;
}

}  // namespace

std::shared_ptr<void> CudaDevice::allocate(int64_t bytes) { return queue_.allocate(bytes); }

void CudaDevice::zero(void* bytes, int64_t count) {
  const auto lock = queue_.enter();
  queue_.zero(bytes, size_t(count));
}

// In both, one piece travels while the host copies another.
void CudaDevice::download(void* target, const void* source, int64_t bytes) {
  const int64_t size = std::min(bytes, kStagedBytes);
  char* const staged = queue_.stage<char>(size_t(2 * size));
  for (int64_t at = 0; at < bytes + size; at += size) {
    if (at) queue_.wait();
    if (at < bytes)
      queue_.copy(staged + at / size % 2 * size, static_cast<const char*>(source) + at,
                  size_t(std::min(size, bytes - at)));
    if (const int64_t done = at - size; at)
      std::memcpy(static_cast<char*>(target) + done, staged + done / size % 2 * size,
                  size_t(std::min(size, bytes - done)));
  }
}

void CudaDevice::upload(void* target, const void* source, int64_t bytes) {
  const int64_t size = std::min(bytes, kStagedBytes);
  char* const staged = queue_.stage<char>(size_t(std::min(bytes, 2 * size)));
  for (int64_t at = 0; at < bytes; at += size) {
    const auto count = size_t(std::min(size, bytes - at));
    std::memcpy(staged + at / size % 2 * size, static_cast<const char*>(source) + at, count);
    if (at) queue_.wait();
    queue_.copy(static_cast<char*>(target) + at, staged + at / size % 2 * size, count);
  }
  if (bytes > size) queue_.wait();
}

void CudaDevice::copy(const Strided& window, void* target, bool to_device, const Numbers& shifts) {
  const int64_t cells = cell_count(window.shape);
  const int64_t bytes = cells * window.cell_bytes * int64_t(shifts.size());
  if (!bytes) return;
  const auto lock = queue_.enter();
  const Strided merged = window.with_fewest_axes();
  if (is_dense(merged) && shifts.size() == 1) {
    const uint8_t* const source = merged.data + shifts[0];
    return !window.device ? upload(target, source, bytes)
           : to_device    ? queue_.copy(target, source, size_t(bytes))
                          : download(target, source, bytes);
  }
  if (!window.device) {
    Workers alone;
    const auto dense = Array<uint8_t>::empty({1, 1, 1, bytes});
    window.copy_to(dense.data, window.cell_bytes, alone);
    return upload(target, dense.data, bytes);
  }
  const bool is_staged = !to_device && bytes <= kStagedBytes;
  const std::shared_ptr<void> between = to_device || is_staged ? nullptr : allocate(bytes);
  void* const gathered = to_device   ? target
                         : is_staged ? queue_.stage<char>(size_t(bytes))
                                     : between.get();
  const int64_t groups = groups_for(cells, 4 * jobs::kThreads, 2048);
  queue_.launch(
      "copies", "gather", {'u', window.cell_bytes}, groups * int64_t(shifts.size()),
      jobs::Gather{window_of(merged), staged(queue_, shifts), jobs::Word(groups), gathered});
  if (is_staged) queue_.wait(), std::memcpy(target, gathered, size_t(bytes));
  if (between) download(target, gathered, bytes);
}

bool CudaDevice::same_cells(const Strided& window, int64_t shift) {
  const auto lock = queue_.enter();
  const int64_t groups = groups_for(cell_count(window.shape), jobs::kThreads * jobs::kAtOnce, 1024);
  jobs::Word* const differs = queue_.stage<jobs::Word>(size_t(groups));
  queue_.launch("copies", "compare", {'u', window.cell_bytes}, groups,
                jobs::Compare{window_of(window.with_fewest_axes()), shift, differs});
  queue_.wait();
  return std::count(differs, differs + groups, 0) == groups;
}

void CudaDevice::set_cells(Cells<uint8_t> cells, const Numbers& places, uint8_t value) {
  const auto lock = queue_.enter();
  queue_.launch(
      "copies", "set_cells", kWords, ceil_div(int64_t(places.size()), jobs::kThreads),
      jobs::SetCells{cells.data, staged(queue_, places), jobs::Word(places.size()), value});
}

uint64_t CudaDevice::probe(const void* cell, int size) {
  if (prober_ == std::this_thread::get_id()) return probes_.pattern(cell, size);
  return probing(this, [&] { return probes_.pattern(cell, size); });
}

std::unique_lock<std::recursive_mutex> CudaDevice::begin_probes() {
  auto lock = queue_.enter();
  prober_ = std::this_thread::get_id();
  return lock;
}

bool CudaDevice::fetch_missing_probes() {
  const size_t count = probes_.missing();
  if (!count) return false;
  jobs::Probe* const probes = queue_.stage<jobs::Probe>(count);
  std::copy_n(probes_.first_missing(), count, probes);
  queue_.launch("copies", "probe", kWords, ceil_div(int64_t(count), jobs::kThreads),
                jobs::Probes{probes, jobs::Word(count)});
  queue_.wait();
  return probes_.fill_in(probes), true;
}

void CudaDevice::end_probes() noexcept { probes_.clear(), prober_ = std::thread::id(); }

}  // namespace bpk::gpu
