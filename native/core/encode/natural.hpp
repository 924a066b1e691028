// Whole numbers of any size, for Exact.
#pragma once

#include <cstdint>
#include <vector>

namespace bpk {

// Up to 192 bits, it allocates nothing.
class Natural {
 public:
  Natural(uint64_t value = 0)
      : size_(value >> 32 ? 2 : value != 0), few_{uint32_t(value), uint32_t(value >> 32)} {}

  bool is_zero() const { return !size_; }
  bool is_one() const { return size_ == 1 && limbs()[0] == 1; }
  int bit_length() const;
  // Of a number above zero.
  int trailing_zeros() const;
  uint64_t low_word() const { return limb(0) | uint64_t(limb(1)) << 32; }

  Natural operator+(const Natural& other) const;
  // `other` is no larger.
  Natural operator-(const Natural& other) const;
  Natural operator*(const Natural& other) const;
  Natural operator<<(int bits) const;
  Natural operator>>(int bits) const;
  // Rounded down. `inexact` tells whether anything was left.
  Natural divided(const Natural& divisor, bool& inexact) const;
  // Negative, zero or positive.
  int compare(const Natural& other) const;

 private:
  static constexpr int kFewLimbs = 6;

  static Natural zeros(int size);
  const uint32_t* limbs() const { return many_.empty() ? few_ : many_.data(); }
  uint32_t* limbs() { return many_.empty() ? few_ : many_.data(); }
  uint32_t limb(int place) const { return place < size_ ? limbs()[place] : 0; }
  void trim();

  int size_;
  uint32_t few_[kFewLimbs];  // the lowest first
  std::vector<uint32_t> many_;
};

}  // namespace bpk
