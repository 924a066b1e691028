// Starts and ends the rANS lanes of an image.
#include "image.hpp"

namespace bpk::image {

Lanes::Lanes(const uint16_t* given, const int32_t* counts, int count) {
  uint32_t at = 0;
  for (int lane = 0; lane < count; at += counts[lane++]) {
    Lane own{0, at, at + counts[lane]};
    for (int i = 0; i < 2 && own.next < own.end; ++i)
      own.state = own.state << 16 | given[own.next++];
    lanes.push_back(own);
  }
  words.assign(given, given + at);
}

void Lanes::finish() const {
  for (const Lane& lane : lanes)
    if (lane.state || lane.next != lane.end) throw Corrupt("a lane does not end as it should");
}

std::vector<uint16_t> Symbols::encode(int32_t* counts) const {
  std::vector<uint16_t> words;
  for (const auto& symbols : lanes) {
    const size_t first = words.size();
    uint32_t state = 0;
    for (auto symbol = symbols.rbegin(); symbol != symbols.rend(); ++symbol) {
      const uint32_t start = (*symbol)[0], count = (*symbol)[1];
      if (state >> (32 - kBits) >= count) words.push_back(state), state >>= 16;
      state = state / count * kSlots + state % count + start;
    }
    for (; state; state >>= 16) words.push_back(state);
    std::reverse(words.begin() + first, words.end());
    *counts++ = words.size() - first;
  }
  return words;
}

}  // namespace bpk::image
