#include "encode/natural.hpp"

#include <algorithm>

namespace bpk {

Natural Natural::zeros(int size) {
  Natural it;
  it.size_ = size;
  if (size > kFewLimbs) it.many_.resize(size_t(size));
  return it;
}

void Natural::trim() {
  while (size_ && !limbs()[size_ - 1]) --size_;
}

int Natural::bit_length() const {
  return size_ ? 32 * size_ - __builtin_clz(limbs()[size_ - 1]) : 0;
}

int Natural::trailing_zeros() const {
  int place = 0;
  while (!limbs()[place]) ++place;
  return 32 * place + __builtin_ctz(limbs()[place]);
}

int Natural::compare(const Natural& other) const {
  if (size_ != other.size_) return size_ - other.size_;
  for (int place = size_ - 1; place >= 0; --place)
    if (limb(place) != other.limb(place)) return limb(place) < other.limb(place) ? -1 : 1;
  return 0;
}

Natural Natural::operator+(const Natural& other) const {
  Natural sum = zeros(std::max(size_, other.size_) + 1);
  uint64_t carry = 0;
  for (int place = 0; place < sum.size_; ++place, carry >>= 32)
    sum.limbs()[place] = uint32_t(carry += uint64_t(limb(place)) + other.limb(place));
  sum.trim();
  return sum;
}

Natural Natural::operator-(const Natural& other) const {
  Natural rest = zeros(size_);
  int64_t borrow = 0;
  for (int place = 0; place < size_; ++place, borrow >>= 32)
    rest.limbs()[place] = uint32_t(borrow += int64_t(limb(place)) - other.limb(place));
  rest.trim();
  return rest;
}

Natural Natural::operator*(const Natural& other) const {
  if (is_one()) return other;
  if (other.is_one()) return *this;
  Natural product = zeros(size_ + other.size_);
  uint32_t* out = product.limbs();
  for (int i = 0; i < size_; ++i) {
    uint64_t carry = 0;
    for (int j = 0; j <= other.size_; ++j, carry >>= 32)
      out[i + j] = uint32_t(carry += uint64_t(limb(i)) * other.limb(j) + out[i + j]);
  }
  product.trim();
  return product;
}

Natural Natural::operator<<(int bits) const {
  if (!size_ || !bits) return *this;
  Natural moved = zeros(size_ + bits / 32 + 1);
  uint64_t carry = 0;
  for (int place = 0; place <= size_; ++place, carry >>= 32)
    moved.limbs()[place + bits / 32] = uint32_t(carry |= uint64_t(limb(place)) << bits % 32);
  moved.trim();
  return moved;
}

Natural Natural::operator>>(int bits) const {
  Natural moved = zeros(std::max(size_ - bits / 32, 0));
  for (int place = 0, from = bits / 32; place < moved.size_; ++place, ++from)
    moved.limbs()[place] = uint32_t((limb(from) | uint64_t(limb(from + 1)) << 32) >> bits % 32);
  moved.trim();
  return moved;
}

// Long division. With the divisor's top bit at the top of a limb, a digit guessed from the leading
// limbs is at most two too large.
Natural Natural::divided(const Natural& divisor, bool& inexact) const {
  const int shift = -divisor.bit_length() & 31, length = divisor.size_;
  const Natural by = divisor << shift, moved = *this << shift;
  Natural rest = zeros(moved.size_ + 1), quotient = zeros(std::max(moved.size_ - length + 1, 0));
  std::copy_n(moved.limbs(), moved.size_, rest.limbs());
  for (int place = quotient.size_ - 1; place >= 0; --place) {
    uint32_t* window = rest.limbs() + place;
    const uint64_t leading = uint64_t(window[length]) << 32 | window[length - 1];
    uint64_t digit = std::min<uint64_t>(leading / by.limb(length - 1), UINT32_MAX), product = 0;
    int64_t carry = 0;
    for (int i = 0; i <= length; ++i, product >>= 32, carry >>= 32) {
      product += digit * by.limb(i);
      window[i] = uint32_t(carry += int64_t(window[i]) - uint32_t(product));
    }
    for (bool overdrawn = carry < 0; overdrawn; overdrawn = !carry, --digit) {
      carry = 0;
      for (int i = 0; i <= length; ++i, carry >>= 32)
        window[i] = uint32_t(carry += int64_t(window[i]) + by.limb(i));
    }
    quotient.limbs()[place] = uint32_t(digit);
  }
  rest.trim(), quotient.trim();
  inexact = !rest.is_zero();
  return quotient;
}

}  // namespace bpk
