// Programs are small, so this reads a bit at a time. It accepts just what zlib does.
#include "program/inflate.hpp"

#include <algorithm>

#include "program/graph.hpp"

namespace bpk::ir {
namespace {

constexpr int kMaxCodeBits = 15, kEndOfBlock = 256;
constexpr int kMaxLiterals = 286, kMaxDistances = 30;  // the former with the lengths
constexpr int kFixedLiterals = 288;

void expect_deflate(bool condition, const char* fault) {
  if (!condition) refuse(std::string("the program does not inflate: ") + fault);
}

class Bits {
 public:
  explicit Bits(ByteSpan data) : data_(data) {}

  // The lowest bit comes first.
  int take(int count) {
    if (position_ + count > 8 * data_.size) refuse_length();
    int value = 0;
    for (int bit = 0; bit < count; ++bit, ++position_)
      value |= (data_.data[position_ / 8] >> position_ % 8 & 1) << bit;
    return value;
  }
  void skip_to_byte() { position_ += -position_ & 7; }
  void finish() {
    skip_to_byte();
    if (position_ != 8 * data_.size) refuse_length();
  }

 private:
  [[noreturn]] static void refuse_length() { refuse("the program does not end with its bytes"); }

  ByteSpan data_;
  int64_t position_ = 0;
};

// A canonical prefix code: those of one length are consecutive, in the order of their symbols.
class PrefixCode {
 public:
  PrefixCode(const uint8_t* lengths, int count) {
    for (int symbol = 0; symbol < count; ++symbol) ++counts_[lengths[symbol]];
    int next[kMaxCodeBits + 1] = {}, codes = 0, unused = 1;
    for (int length = 1; length <= kMaxCodeBits; ++length) {
      next[length] = codes, codes += counts_[length];
      unused = 2 * unused - counts_[length];
      expect_deflate(unused >= 0, "a code has too many symbols");
    }
    expect_deflate(!unused || codes == counts_[1], "a code is incomplete");
    complete_ = !unused;
    for (int symbol = 0; symbol < count; ++symbol)
      if (lengths[symbol]) symbols_[next[lengths[symbol]]++] = uint16_t(symbol);
  }

  // If not, it has no symbol, or just one of one bit.
  bool complete() const { return complete_; }

  int read(Bits& bits) const {
    // `rank` is the place of the bits so far among those of their length that no shorter code took.
    for (int length = 1, rank = 0, shorter = 0;; ++length) {
      expect_deflate(length <= kMaxCodeBits, "a code stands for nothing");
      rank = 2 * rank + bits.take(1);
      if (rank < counts_[length]) return symbols_[shorter + rank];
      rank -= counts_[length], shorter += counts_[length];
    }
  }

 private:
  int counts_[kMaxCodeBits + 1] = {};
  uint16_t symbols_[kFixedLiterals] = {};
  bool complete_;
};

struct BlockCodes {
  PrefixCode literals, distances;
};

BlockCodes fixed_codes() {
  uint8_t literals[kFixedLiterals], distances[32];
  for (int symbol = 0; symbol < kFixedLiterals; ++symbol)
    literals[symbol] = symbol < 144 ? 8 : symbol < 256 ? 9 : symbol < 280 ? 7 : 8;
  std::fill_n(distances, 32, 5);
  return {{literals, kFixedLiterals}, {distances, 32}};
}

BlockCodes read_codes(Bits& bits) {
  constexpr int kOrder[19] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
  const int literals = 257 + bits.take(5), distances = 1 + bits.take(5), given = 4 + bits.take(4);
  expect_deflate(literals <= kMaxLiterals && distances <= kMaxDistances, "too many symbols");
  uint8_t own_lengths[19] = {}, lengths[kMaxLiterals + kMaxDistances];
  for (int at = 0; at < given; ++at) own_lengths[kOrder[at]] = uint8_t(bits.take(3));
  const PrefixCode code(own_lengths, 19);
  expect_deflate(code.complete(), "a code is incomplete");
  for (int at = 0, count = literals + distances; at < count;) {
    const int symbol = code.read(bits);
    const int run = symbol < 16    ? 1
                    : symbol == 16 ? 3 + bits.take(2)
                    : symbol == 17 ? 3 + bits.take(3)
                                   : 11 + bits.take(7);
    expect_deflate(run <= count - at && (at || symbol != 16), "a run of lengths does not fit");
    std::fill_n(lengths + at, run,
                uint8_t(symbol < 16    ? symbol
                        : symbol == 16 ? lengths[at - 1]
                                       : 0));
    at += run;
  }
  expect_deflate(lengths[kEndOfBlock], "a block cannot end");
  return {{lengths, literals}, {lengths + literals, distances}};
}

// Lengths and distances both count from `least` in groups of symbols, each twice as wide as the
// one before, after two groups with no extra bits.
int read_extent(Bits& bits, int symbol, int group, int least) {
  if (symbol < 2 * group) return least + symbol;
  const int extra = symbol / group - 1;
  return least + ((group + symbol % group) << extra) + bits.take(extra);
}

class Inflater {
 public:
  Inflater(ByteSpan data, int64_t max_size) : bits_(data), max_size_(max_size) {}

  Bytes run() {
    const BlockCodes fixed = fixed_codes();
    for (bool last = false; !last;) {
      last = bits_.take(1);
      const int type = bits_.take(2);
      expect_deflate(type < 3, "a block has an unknown type");
      if (type == 0) stored_block();
      if (type == 1) coded_block(fixed);
      if (type == 2) coded_block(read_codes(bits_));
    }
    bits_.finish();
    return std::move(plain_);
  }

 private:
  void put(int byte) {
    if (int64_t(plain_.size()) == max_size_)
      refuse("the program inflates to more than " + with_commas(max_size_) + " bytes");
    plain_.push_back(uint8_t(byte));
  }

  void stored_block() {
    bits_.skip_to_byte();
    const int size = bits_.take(16);
    expect_deflate((size ^ bits_.take(16)) == 0xffff, "a stored block's length is damaged");
    for (int at = 0; at < size; ++at) put(bits_.take(8));
  }

  void coded_block(const BlockCodes& codes) {
    for (int symbol; (symbol = codes.literals.read(bits_)) != kEndOfBlock;) {
      if (symbol < kEndOfBlock) {
        put(symbol);
        continue;
      }
      expect_deflate(symbol < kMaxLiterals, "a length is unknown");
      const int length =
          symbol == kMaxLiterals - 1 ? 258 : read_extent(bits_, symbol - kEndOfBlock - 1, 4, 3);
      symbol = codes.distances.read(bits_);
      expect_deflate(symbol < kMaxDistances, "a distance is unknown");
      const size_t distance = size_t(read_extent(bits_, symbol, 2, 1));
      expect_deflate(distance <= plain_.size(), "a distance reaches before the start");
      for (int at = 0; at < length; ++at) put(plain_[plain_.size() - distance]);
    }
  }

  Bits bits_;
  int64_t max_size_;
  Bytes plain_;
};

}  // namespace

Bytes inflate(ByteSpan data, int64_t max_size) { return Inflater(data, max_size).run(); }

}  // namespace bpk::ir
