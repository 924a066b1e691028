// What decoding a box needs of a part: windows, blocks, and the bytes that hold them.
#pragma once

#include <functional>
#include <unordered_map>

#include "base/workers.hpp"
#include "format/part.hpp"

namespace bpk {

using Flags = std::vector<uint8_t>;

// About how many more cells than its own a box costs, along each axis.
Index reach(const CodedPart& part);
// A lattice's block can be decoded only with all of its holes at hand, so there it is the whole
// blocks that `box` touches. Under a pyramid it is `box`.
Box decoded_window(const CodedPart& part, const Box& box);
// Of the band of special cells, for a decoded window.
Box special_window(const SpecialCells& special, Box window);

// A part's blocks are numbered through each of its layers in turn.
class BlockSelection {
 public:
  using Visit = std::function<void(int64_t number, const Band& band)>;

  // It starts with no block.
  explicit BlockSelection(const CodedPart& part);

  void add(const Box& box);
  // Those that any box needs.
  void add_point_offsets();
  // Of one band, whose blocks no other window or box uses.
  void add_window(const Layer& layer, size_t band, const Box& window);
  // A flag for each block.
  const Flags& blocks() const { return blocks_; }
  // How often each is used, of those that are more than once.
  const std::unordered_map<int64_t, int64_t>& shared() const { return shared_; }
  // About what those take, decoded.
  int64_t shared_bytes() const { return shared_bytes_; }
  // A flag for each checksummed group.
  Flags groups(const PayloadIndex& payload) const;

  // Of each use of a block in decoding the box. Point offsets serve all boxes, and do not count.
  void each_use(const Box& box, const Visit& visit) const;
  int64_t first_block(const Layer& layer) const;

 private:
  const CodedPart& part_;
  std::vector<const Layer*> layers_;
  Flags blocks_;
  std::unordered_map<int64_t, int64_t> shared_;
  int64_t shared_bytes_ = 0;
};

// The first flag that is set from `first` on, or `end`.
size_t next_flag(const Flags& flags, size_t first, size_t end);

// The stretches of a payload that hold some of its groups.
struct Extract {
  struct Stretch {
    size_t first_group, end_group;
    int64_t start, size;  // in the payload
    int64_t place;        // among the stretches, joined
  };
  std::vector<Stretch> stretches;
  int64_t size = 0;  // of them all

  Extract() = default;
  Extract(const PayloadIndex& payload, const Flags& groups);
  // Where the byte at `offset` in the payload lies among the joined stretches, or -1.
  int64_t place_of(int64_t offset) const;
};

// The bytes of an extract.
struct LoadedPayload {
  const Extract& extract;
  ByteSpan bytes;
  bool in_place;  // whether they are the whole payload, and not the joined stretches

  int64_t place_of(int64_t offset) const { return in_place ? offset : extract.place_of(offset); }
  void verify(const PayloadIndex& payload, Workers& workers) const;
};

}  // namespace bpk
