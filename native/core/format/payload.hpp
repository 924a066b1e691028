// The blocks that follow a part's descriptor, and the checksums of their groups.
#pragma once

#include "base/bytes.hpp"

namespace bpk {

// Where each checksummed group of blocks starts, and where the last one ends. Blocks that start
// within the same 1024 bytes share a checksum, which spares small ones its cost.
Numbers group_bounds(const Numbers& block_sizes);

// They end the descriptor.
void write_checksums(Writer& writer, ByteSpan payload, const Numbers& block_sizes);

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
