// Checksums, and the bit-packed lists of numbers in descriptors.
#include "kernels.hpp"
#include "lanes.hpp"

namespace BOUNDPACK_ISA {
namespace {

constexpr int kLongestNumber = 48;  // bits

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

// Zero is one bit. Any other number is a one and the Exp-Golomb code of the number less one.
std::string pack_numbers(const int64_t* numbers, int64_t count) {
  auto code = [](int64_t number, int order) {
    return uint64_t(number) - 1 + (uint64_t(1) << order);
  };
  int order = 0;
  for (int64_t fewest = INT64_MAX; order < 32; ++order) {
    int64_t bits = 0;
    for (int64_t i = 0; i < count; ++i)
      if (numbers[i]) bits += 2 * bit_length(code(numbers[i], order)) - order;
    if (bits >= fewest) break;
    fewest = bits;
  }
  --order;

  std::string bytes;
  int64_t position = 0;
  auto put = [&](uint64_t value, int bits) {
    for (int bit = 0; bit < bits; ++bit, ++position) {
      if (position % 8 == 0) bytes.push_back(0);
      bytes.back() = char(bytes.back() | (value >> bit & 1) << position % 8);
    }
  };
  put(order, 5);
  for (int64_t i = 0; i < count; ++i) {
    put(numbers[i] != 0, 1);
    if (!numbers[i]) continue;
    const int bits = bit_length(code(numbers[i], order)) - 1;
    if (numbers[i] < 0 || bits > kLongestNumber) throw std::invalid_argument("number out of range");
    put(uint64_t(1) << (bits - order), bits - order + 1);
    put(code(numbers[i], order), bits);
  }
  return bytes;
}

int64_t unpack_numbers(const uint8_t* data, int64_t size, int64_t* numbers, int64_t count,
                       int64_t most, bool zigzag) {
  int64_t position = 0;
  // At least 57 bits, with zeros past the end.
  auto peek = [&] {
    uint64_t bits = 0;
    const int64_t left = size - position / 8;
    if (left >= 8)
      bits = load<uint64_t>(data + position / 8);
    else if (left > 0)
      std::memcpy(&bits, data + position / 8, left);
    return bits >> position % 8;
  };
  const int order = int(peek() & 31);
  position += 5;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t ahead = peek();
    if (!(ahead & 1)) {
      numbers[i] = 0, ++position;
      continue;
    }
    const int zeros = __builtin_ctzll(ahead >> 1 | uint64_t(1) << 56), bits = order + zeros;
    if (bits > kLongestNumber) throw Corrupt("a list holds an overlong number");
    position += zeros + 2;
    const uint64_t rest = zeros + 2 + bits <= 57 ? ahead >> (zeros + 2) : peek();
    position += bits;
    numbers[i] = int64_t(rest & ((uint64_t(1) << bits) - 1)) + (int64_t(1) << bits) -
                 (int64_t(1) << order) + 1;
    if (numbers[i] > most) throw Corrupt("a list holds a number out of range");
    if (zigzag) numbers[i] = numbers[i] >> 1 ^ -(numbers[i] & 1);
  }
  if (position > 8 * size) throw Corrupt("a list runs past its descriptor");
  return ceil_div(position, 8);
}

}  // namespace BOUNDPACK_ISA
