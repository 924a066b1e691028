// The checksum of docs/format.md.
#include "lanes.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

// A bijection, so that a change within one word always changes the sum.
uint32_t mix(uint32_t word, uint32_t place) {
  word = (word ^ place * 0x9e3779b1u) * 0x85ebca6bu;
  word = (word ^ word >> 15) * 0xc2b2ae35u;
  return word ^ word >> 13;
}

}  // namespace

uint32_t checksum(const uint8_t* data, int64_t size, uint32_t seed) {
  uint32_t sum = mix(uint32_t(size), 0) + seed, place = 1, tail = 0;
  for (int64_t i = 0; i < size / 4; ++i) sum += mix(load<uint32_t>(data + 4 * i), place++);
  if (size % 4 == 0) return sum;
  std::memcpy(&tail, data + size / 4 * 4, size % 4);
  return sum + mix(tail, place);
}

}  // namespace bpk::BOUNDPACK_ISA
