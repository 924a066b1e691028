#include "plan.hpp"

namespace bpk::gpu {

int64_t Jobs::record_pairs(std::initializer_list<uint64_t> numbers) {
  const int64_t address = end();
  for (uint64_t it : numbers) record({int32_t(it), int32_t(it >> 32)});
  return address;
}

Sizes Plan::sizes() const {
  // As much again leaves room for the walks.
  return {4 * scratch, 8 * int64_t(words.size() + 8 * tasks.size()), stream_size};
}

int64_t Plan::reserve(int64_t count) {
  const int64_t address = scratch;
  scratch += aligned(count);
  return address;
}

void Plan::fill(int64_t target, int64_t cells, int64_t value) {
  const int64_t job = record({target, cells, value});
  tasks.push_back({kPrepare, Code(Family::kFill), ceil_div(cells, kFillCells), job});
}

void Plan::take(const OpenPart& part, const Flags& groups, bool whole_payload, bool verify) {
  const PayloadIndex& payload = part.payload;
  const auto add_range = [&](int64_t offset, int64_t size) {
    const int64_t start = part.payload_start + offset;
    ranges.push_back({start, start + size, stream_size + start % 4});
    stream_size += 4 * ceil_div(start % 4 + size, 4);
  };
  if (!whole_payload)
    for (const Extract::Stretch& it : Extract(payload, groups).stretches)
      add_range(it.start, it.size);
  else if (payload.size())
    add_range(0, payload.size());

  Task task{kPrepare, Code(Family::kChecksum), 0, end()};
  for (size_t group = 0; verify && group < groups.size(); ++group) {
    if (!groups[group]) continue;
    const int64_t start = payload.bounds[group], size = payload.bounds[group + 1] - start;
    record({place_of(part.payload_start + start), size / 2, payload.checksums[group]});
    ++task.groups;
  }
  if (task.groups) tasks.push_back(task);
}

int64_t Plan::place_of(int64_t offset) const {
  const auto range = std::partition_point(ranges.begin(), ranges.end() - 1,
                                          [&](const Range& it) { return it.stop <= offset; });
  return (range->place + offset - range->start) / 2;
}

}  // namespace bpk::gpu
