// The decoded blocks that a read needs more than once, each from its first use to its last.
#pragma once

#include <atomic>
#include <mutex>

#include "decode/block_selection.hpp"

namespace bpk {

// Any thread may call it. Blocks have the numbers of a BlockSelection.
class SharedBlocks {
 public:
  // Past `room` bytes, it keeps no further block.
  SharedBlocks(const BlockSelection& selection, int64_t room);

  // Whether it is to keep any block from `first` to `end`.
  bool has_any(int64_t first, int64_t end) const;

  // The block's cells, which decode(cells) fills in at first. Absent if it does not keep them.
  template <class Decode>
  Cells<const int32_t> cells(int64_t number, const Index& extent, Decode decode) {
    Slot* const slot = find(number);
    if (!slot) return {};
    const std::lock_guard lock(slot->mutex);
    if (!slot->cells && slot->uses > 1 && take_room(4 * cell_count(extent))) {
      auto cells = Array<int32_t>::empty(extent);
      decode(cells);
      slot->cells = std::move(cells);
    }
    return slot->cells;
  }
  // Ends one of the uses that the selection has counted.
  void release(int64_t number);

 private:
  struct Slot {
    std::mutex mutex;
    int64_t uses = 0;  // that have not ended
    Array<int32_t> cells;
  };

  Slot* find(int64_t number);
  bool take_room(int64_t bytes);

  Numbers numbers_;  // rising
  std::vector<Slot> slots_;
  std::atomic<int64_t> room_;
};

}  // namespace bpk
