// Finds the values that recur in a part, and numbers them.
#include <numeric>

#include "cuda_device.hpp"

namespace bpk::gpu {
namespace {

// It stays under half full.
struct PatternSet : jobs::PatternSet {
  PatternSet(Device* device, int64_t most)
      : memory(zeros_on<jobs::Long>(device, {1, 1, 1, (int64_t(2) << bit_length(most)) + 1})) {
    keys = memory.data, mask = jobs::Word(memory.size() - 2);
  }

  const Array<jobs::Long> memory;
};

}  // namespace

std::optional<std::vector<uint64_t>> CudaDevice::list_patterns(int size, Cells<const void> values,
                                                               Holes holes, int64_t most) {
  const auto lock = queue_.enter();
  const int64_t groups = groups_for(values.size());
  const PatternSet set(this, most + groups * jobs::kThreads);
  const auto count = zeros_on<jobs::Word>(this, {1, 1, 1, 1});
  const auto patterns = empty_on<jobs::Long>(this, {1, 1, 1, most});
  queue_.launch("patterns", "list_patterns", {'u', size}, groups,
                jobs::ListPatterns{values_of(values, holes), set, jobs::Word(most), count.data,
                                   patterns.data});
  const int64_t found = moved_to(nullptr, count).data[0];
  if (found > most) return {};
  std::vector<uint64_t> listed(static_cast<size_t>(found));
  if (found) download(listed.data(), patterns.data, 8 * found);
  return listed;
}

void CudaDevice::look_up(int size, Cells<const void> values, Holes holes,
                         const std::vector<uint64_t>& table, Cells<int32_t> points) {
  const auto lock = queue_.enter();
  const auto count = int64_t(table.size());
  const PatternSet set(this, count);
  const auto numbers = empty_on<int32_t>(this, set.memory.shape);
  const std::shared_ptr<void> placed = queue_.uploaded(table.data(), table.size());
  const jobs::LookUp job{
      values_of(values, holes), set,          static_cast<const jobs::Long*>(placed.get()),
      jobs::Word(count),        numbers.data, points.data};
  queue_.launch("patterns", "number_patterns", {'u', size}, ceil_div(count, jobs::kThreads), job);
  queue_.launch("patterns", "look_up", {'u', size}, groups_for(values.size()), job);
}

bool CudaDevice::tabulate(int size, Cells<const void> values, Holes holes,
                          Cells<const int32_t> points, std::vector<uint64_t>& exact, Bytes& used) {
  const auto lock = queue_.enter();
  const int64_t groups = groups_for(values.size()), count = int64_t(exact.size());
  const auto patterns = zeros_on<jobs::Long>(this, {1, 1, 1, count});
  const auto marks = zeros_on<jobs::Byte>(this, {1, 1, 1, count});
  const jobs::Tabulate job{values_of(values, holes),
                           points.data,
                           jobs::Word(count - 1),
                           patterns.data,
                           marks.data,
                           queue_.stage<jobs::Word>(size_t(groups))};
  for (const char* function : {"tabulate", "check_table"})
    queue_.launch("patterns", function, {'u', size}, groups, job);
  queue_.wait();
  if (std::accumulate(job.misses, job.misses + groups, int64_t(0))) return false;
  download(exact.data(), patterns.data, 8 * count), download(used.data(), marks.data, count);
  return true;
}

}  // namespace bpk::gpu
