#include "image/lanes.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/errors.hpp"
#include "image/laplace.hpp"

namespace bpk::image {

Lanes::Lanes(const uint8_t* bytes, const int32_t* counts, int count)
    : words(std::accumulate(counts, counts + count, size_t(0))) {
  if (!words.empty()) std::memcpy(words.data(), bytes, 2 * words.size());
  uint32_t at = 0;
  for (int lane = 0; lane < count; at += counts[lane++]) {
    Lane own{0, at, at + counts[lane]};
    for (int i = 0; i < 2 && own.next < own.end; ++i)
      own.state = own.state << 16 | words[own.next++];
    lanes.push_back(own);
  }
}

void Lanes::finish() const {
  for (const Lane& lane : lanes)
    if (lane.state || lane.next != lane.end) throw Corrupt("a lane does not end as it should");
}

void Symbols::encode(std::vector<uint16_t>& words, std::vector<int32_t>& counts) const {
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
    counts.push_back(int32_t(words.size() - first));
  }
}

}  // namespace bpk::image
