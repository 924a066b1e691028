#include "decode/shared_blocks.hpp"

#include <utility>

namespace bpk {

SharedBlocks::SharedBlocks(const BlockSelection& selection, int64_t room)
    : slots_(selection.shared().size()), room_(room) {
  for (const auto& [number, uses] : selection.shared()) numbers_.push_back(number);
  std::sort(numbers_.begin(), numbers_.end());
  for (size_t place = 0; place < numbers_.size(); ++place)
    slots_[place].uses = selection.shared().at(numbers_[place]);
}

bool SharedBlocks::has_any(int64_t first, int64_t end) const {
  const auto it = std::lower_bound(numbers_.begin(), numbers_.end(), first);
  return it != numbers_.end() && *it < end;
}

void SharedBlocks::release(int64_t number) {
  Slot* const slot = find(number);
  if (!slot) return;
  const std::lock_guard lock(slot->mutex);
  if (!--slot->uses) room_ += 4 * std::exchange(slot->cells, {}).size();
}

SharedBlocks::Slot* SharedBlocks::find(int64_t number) {
  const auto it = std::lower_bound(numbers_.begin(), numbers_.end(), number);
  return it != numbers_.end() && *it == number ? &slots_[size_t(it - numbers_.begin())] : nullptr;
}

bool SharedBlocks::take_room(int64_t bytes) {
  if ((room_ -= bytes) >= 0) return true;
  room_ += bytes;
  return false;
}

}  // namespace bpk
