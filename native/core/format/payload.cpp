#include "format/payload.hpp"

#include <algorithm>

namespace bpk {

Numbers group_bounds(const Numbers& block_sizes) {
  constexpr int kGroupBits = 10;
  Numbers bounds{0};
  int64_t end = 0;
  for (int64_t size : block_sizes)
    if ((end += size) >> kGroupBits > bounds.back() >> kGroupBits) bounds.push_back(end);
  if (end != bounds.back()) bounds.push_back(end);
  return bounds;
}

std::vector<uint32_t> group_checksums(ByteSpan payload, const Numbers& bounds) {
  std::vector<uint32_t> sums;
  for (size_t group = 1; group < bounds.size(); ++group)
    sums.push_back(checksum(payload.slice(bounds[group - 1], bounds[group] - bounds[group - 1])));
  return sums;
}

size_t PayloadIndex::group_at(int64_t offset) const {
  return size_t(std::upper_bound(bounds.begin(), bounds.end(), offset) - bounds.begin() - 1);
}

void PayloadIndex::verify(size_t group, ByteSpan bytes) const {
  expect(checksum(bytes) == checksums[group],
         "the stream is damaged: a block's checksum does not match");
}

void PayloadIndex::read_checksums(Reader& reader) {
  for (size_t group = 1; group < bounds.size(); ++group)
    checksums.push_back(uint32_t(reader.fixed(4)));
}

}  // namespace bpk
