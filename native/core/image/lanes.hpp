// Starts and ends the rANS lanes of one strip of an image.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace bpk::image {

struct Lanes {
  struct Lane {
    uint32_t state, next, end;
  };

  // `bytes` has the lanes' words in turn.
  Lanes(const uint8_t* bytes, const int32_t* counts, int lanes);
  void finish() const;

  std::vector<uint16_t> words;
  std::vector<Lane> lanes;
};

struct Symbols {
  explicit Symbols(int count) : lanes(count) {}
  // Appends each lane's words, and their count.
  void encode(std::vector<uint16_t>& words, std::vector<int32_t>& counts) const;

  std::vector<std::vector<std::array<uint16_t, 2>>> lanes;  // each symbol's start and count
};

}  // namespace bpk::image
