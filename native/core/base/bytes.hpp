// The fields that headers and descriptors are made of, and the checksummed frame around them.
#pragma once

#include <cstdint>
#include <vector>

#include "base/errors.hpp"

namespace bpk {

using Bytes = std::vector<uint8_t>;
using Numbers = std::vector<int64_t>;

// Bytes that someone else owns.
struct ByteSpan {
  const uint8_t* data = nullptr;
  int64_t size = 0;

  ByteSpan() = default;
  ByteSpan(const void* data, int64_t size) : data(static_cast<const uint8_t*>(data)), size(size) {}
  ByteSpan(const Bytes& bytes) : ByteSpan(bytes.data(), int64_t(bytes.size())) {}

  ByteSpan slice(int64_t start, int64_t count) const {
    expect(start >= 0 && count >= 0 && count <= size - start, "the stream is cut short");
    return {data + start, count};
  }
  Bytes copy() const { return {data, data + size}; }
};

uint32_t checksum(ByteSpan bytes, uint32_t seed = 0);

class Writer {
 public:
  Bytes data;

  void uint(uint64_t value);
  void integer(int64_t value);
  void fixed(uint64_t value, int size);
  void real(double value);
  void bytes(ByteSpan more) { data.insert(data.end(), more.data, more.data + more.size); }
  // A list, whose length the reader knows.
  void numbers(const Numbers& values);
  void signed_numbers(Numbers values);
  // Half the body's length, the body, and a checksum; always an even number of bytes.
  Bytes frame(uint32_t seed) const;
};

struct FrameLayout {
  int64_t body, size;  // where the body begins, and the frame ends
};

constexpr int kFrameHead = 6;  // bytes, which tell its layout
FrameLayout frame_layout(ByteSpan start);

// Every number that it gives is within the limits that were named.
class Reader {
 public:
  // Verifies a whole frame, and stands at the start of its body. `name` is for messages.
  Reader(ByteSpan frame, uint32_t seed, const char* name);
  // Of bytes that have no frame.
  Reader(ByteSpan body, const char* name) : body_(body), name_(name) {}

  int64_t position() const { return position_; }
  ByteSpan take(int64_t size);
  uint64_t uint();
  int64_t between(int64_t least, int64_t most);
  int64_t up_to(int64_t most) { return between(0, most); }
  int64_t integer();
  uint64_t fixed(int size);
  // Finite, and not negative.
  double real(const char* otherwise);
  Numbers numbers(int64_t count, int64_t most);
  Numbers signed_numbers(int64_t count, int bits);
  void finish() const;

 private:
  [[noreturn]] void refuse(const char* fault) const;

  ByteSpan body_;
  int64_t position_ = 0;
  const char* name_;
};

}  // namespace bpk
