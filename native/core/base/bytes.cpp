#include "base/bytes.hpp"

#include <cmath>
#include <cstring>

#include "kernels/kernels.hpp"

namespace bpk {
namespace {

constexpr int kLongestNumber = 48;  // bits

uint64_t zigzag(int64_t value) { return uint64_t(value) << 1 ^ uint64_t(value >> 63); }
int64_t from_zigzag(uint64_t value) { return int64_t(value >> 1 ^ -(value & 1)); }

}  // namespace

uint32_t checksum(ByteSpan bytes, uint32_t seed) {
  return kernels().checksum(bytes.data, bytes.size, seed);
}

void Writer::uint(uint64_t value) {
  for (; value > 127; value >>= 7) data.push_back(uint8_t(value | 128));
  data.push_back(uint8_t(value));
}

void Writer::integer(int64_t value) { uint(zigzag(value)); }
void Writer::fixed(uint64_t value, int size) { bytes({&value, size}); }
void Writer::real(double value) { bytes({&value, 8}); }

// Zero is one bit. Any other number is a one and the Exp-Golomb code of the number less one.
void Writer::numbers(const Numbers& numbers) {
  const int64_t count = int64_t(numbers.size());
  if (!count) return;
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

  Bytes& bytes = data;
  int64_t position = 0;
  auto put = [&](uint64_t value, int bits) {
    for (int bit = 0; bit < bits; ++bit, ++position) {
      if (position % 8 == 0) bytes.push_back(0);
      bytes.back() = uint8_t(bytes.back() | (value >> bit & 1) << position % 8);
    }
  };
  put(order, 5);
  for (int64_t i = 0; i < count; ++i) {
    put(numbers[i] != 0, 1);
    if (!numbers[i]) continue;
    const int bits = bit_length(code(numbers[i], order)) - 1;
    require(numbers[i] > 0 && bits <= kLongestNumber, "a number is too large for a list");
    put(uint64_t(1) << (bits - order), bits - order + 1);
    put(code(numbers[i], order), bits);
  }
}

void Writer::signed_numbers(Numbers values) {
  for (int64_t& value : values) value = int64_t(zigzag(value));
  numbers(values);
}

Bytes Writer::frame(uint32_t seed) const {
  Writer framed;
  uint64_t halves = (data.size() + 1) / 2;
  for (; halves >> 15; halves >>= 15) framed.fixed(halves | 0x8000, 2);
  framed.fixed(halves, 2), framed.bytes(data), framed.fixed(0, data.size() % 2);
  framed.fixed(checksum(framed.data, seed), 4);
  return std::move(framed.data);
}

FrameLayout frame_layout(ByteSpan start) {
  uint16_t words[3];
  std::memcpy(words, start.slice(0, kFrameHead).data, kFrameHead);
  int64_t halves = 0;
  for (int place = 0; place < 3; ++place) {
    halves |= int64_t(words[place] & 0x7fff) << 15 * place;
    if (words[place] < 0x8000) return {2 * place + 2, 2 * place + 2 * halves + 6};
  }
  fail(BPK_CORRUPT, "a frame has an impossible length");
}

Reader::Reader(ByteSpan frame, uint32_t seed, const char* name) : name_(name) {
  const auto [body, size] = frame_layout(frame);
  if (size != frame.size) refuse("is damaged or cut short");
  uint32_t expected;
  std::memcpy(&expected, frame.data + size - 4, 4);
  if (checksum(frame.slice(0, size - 4), seed) != expected)
    refuse("is damaged: its checksum does not match");
  body_ = frame.slice(body, size - 4 - body);
}

void Reader::refuse(const char* fault) const {
  fail(BPK_CORRUPT, std::string("the ") + name_ + " " + fault);
}

ByteSpan Reader::take(int64_t size) {
  if (size < 0 || size > body_.size - position_) refuse("ends too early");
  position_ += size;
  return {body_.data + position_ - size, size};
}

uint64_t Reader::uint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && position_ < body_.size; shift += 7) {
    const uint64_t byte = body_.data[position_++];
    if (shift == 63 && byte > 1) break;
    value |= (byte & 127) << shift;
    if (byte < 128) return value;
  }
  refuse("holds a number out of range");
}

int64_t Reader::between(int64_t least, int64_t most) {
  const uint64_t value = uint();
  if (value < uint64_t(least) || value > uint64_t(most)) refuse("holds a number out of range");
  return int64_t(value);
}

int64_t Reader::integer() { return from_zigzag(uint()); }

uint64_t Reader::fixed(int size) {
  uint64_t value = 0;
  std::memcpy(&value, take(size).data, size_t(size));
  return value;
}

double Reader::real(const char* otherwise) {
  double value;
  std::memcpy(&value, take(8).data, 8);
  expect(std::isfinite(value) && value >= 0, otherwise);
  return value;
}

Numbers Reader::numbers(int64_t count, int64_t most) {
  const uint8_t* const data = body_.data + position_;
  const int64_t size = body_.size - position_;
  // Each number takes a bit, which bounds what a crafted count can allocate.
  expect(count <= 8 * size, "a list runs past its descriptor");
  Numbers numbers(addressable(count));
  if (!count) return numbers;
  int64_t position = 0;
  // At least 57 bits, with zeros past the end.
  auto peek = [&] {
    uint64_t bits = 0;
    const int64_t left = size - position / 8;
    if (left >= 8)
      std::memcpy(&bits, data + position / 8, 8);
    else if (left > 0)
      std::memcpy(&bits, data + position / 8, size_t(left));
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
  }
  if (position > 8 * size) throw Corrupt("a list runs past its descriptor");
  position_ += ceil_div(position, 8);
  return numbers;
}

Numbers Reader::signed_numbers(int64_t count, int bits) {
  Numbers values = numbers(count, (int64_t(1) << bits) - 1);
  for (int64_t& value : values) value = from_zigzag(uint64_t(value));
  return values;
}

void Reader::finish() const {
  const int64_t left = body_.size - position_;
  if (left > 1 || (left && body_.data[position_])) refuse("is too long");
}

}  // namespace bpk
