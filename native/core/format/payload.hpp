// The blocks that follow a part's descriptor, and the checksums of their groups.
#pragma once

#include "base/bytes.hpp"

namespace bpk {

// Where each checksummed group of blocks starts, and where the last one ends. Blocks that start
// within the same 1024 bytes share a checksum, which spares small ones its cost.
Numbers group_bounds(const Numbers& block_sizes);

// They end the descriptor.
// Of the bytes from each bound to the next.
std::vector<uint32_t> group_checksums(ByteSpan payload, const Numbers& bounds);

struct PayloadIndex {
  Numbers bounds;  // of the groups
  std::vector<uint32_t> checksums;

  int64_t size() const { return bounds.back(); }
  size_t group_at(int64_t offset) const;
  // `bytes` are those of the group.
  void verify(size_t group, ByteSpan bytes) const;

  // One for each group of `bounds`.
  void read_checksums(Reader& reader);
};

}  // namespace bpk
