// The twelve cell types, each handled as its bit pattern.
#pragma once

#include <cmath>
#include <type_traits>

#include "base/cells.hpp"
#include "lanes.hpp"

namespace bpk::BOUNDPACK_ISA {

template <class To, class From>
INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  return load<To>(&from);
}

// widen() is exact for finite values, except 64-bit integers past 2^53. narrow() takes a value
// within the type's range and rounds it to nearest, ties to even. key() orders patterns by value.
template <class T, class Pattern>
struct Integer {
  using Bits = Pattern;
  static constexpr bool kFloat = false;
  static INLINE double widen(Bits bits) { return double(T(bits)); }
  static INLINE Bits narrow(double value) { return Bits(T(__builtin_rint(value))); }
  static INLINE T key(Bits bits) { return T(bits); }
};

template <class T, class Pattern>
struct Float {
  using Bits = Pattern;
  using Signed = std::make_signed_t<Bits>;
  static constexpr bool kFloat = true;
  static INLINE double widen(Bits bits) { return bit_cast<T>(bits); }
  static INLINE Bits narrow(double value) { return bit_cast<Bits>(T(value)); }
  static INLINE Signed key(Bits bits) {
    return Signed(Signed(bits) < 0 ? bits ^ Bits(~Bits{}) >> 1 : bits);
  }
};

struct Half : Float<void, uint16_t> {
  static INLINE double widen(Bits bits) {
    const int32_t size = bits & 0x7fff;
    const float value =
        size < 0x400 ? float(size) * 0x1p-24f : bit_cast<float>((size << 13) + ((127 - 15) << 23));
    return size >= 0x7c00 ? HUGE_VALF : bits & 0x8000 ? -value : value;
  }

  static INLINE Bits narrow(double value) {
    const uint64_t bits = bit_cast<uint64_t>(std::fabs(value));
    const uint64_t normal =
        ((bits + (uint64_t(1) << 41) - 1 + (bits >> 42 & 1)) >> 42) - ((1023 - 15) << 10);
    const Bits size =
        std::fabs(value) < 0x1p-14 ? Bits(__builtin_rint(std::fabs(value) * 0x1p24)) : Bits(normal);
    return Bits(size | (std::signbit(value) ? 0x8000 : 0));
  }
};

struct BrainFloat : Float<void, uint16_t> {
  static INLINE double widen(Bits bits) { return bit_cast<float>(uint32_t(bits) << 16); }

  static INLINE Bits narrow(double value) {
    const uint64_t bits = bit_cast<uint64_t>(std::fabs(value));
    const uint64_t normal =
        ((bits + (uint64_t(1) << 44) - 1 + (bits >> 45 & 1)) >> 45) - ((1023 - 127) << 7);
    const Bits size = std::fabs(value) < 0x1p-126 ? Bits(__builtin_rint(std::fabs(value) * 0x1p133))
                                                  : Bits(normal);
    return Bits(size | (std::signbit(value) ? 0x8000 : 0));
  }
};

// Calls visit(type) for a CellType's kind and size.
template <class Visit>
void with_number(char kind, int size, Visit visit) {
  switch (kind * 16 + size) {
    case 'f' * 16 + 2:
      return visit(Half());
    case 'b' * 16 + 2:
      return visit(BrainFloat());
    case 'f' * 16 + 4:
      return visit(Float<float, uint32_t>());
    case 'f' * 16 + 8:
      return visit(Float<double, uint64_t>());
    case 'i' * 16 + 1:
      return visit(Integer<int8_t, uint8_t>());
    case 'i' * 16 + 2:
      return visit(Integer<int16_t, uint16_t>());
    case 'i' * 16 + 4:
      return visit(Integer<int32_t, uint32_t>());
    case 'i' * 16 + 8:
      return visit(Integer<int64_t, uint64_t>());
    case 'u' * 16 + 1:
      return visit(Integer<uint8_t, uint8_t>());
    case 'u' * 16 + 2:
      return visit(Integer<uint16_t, uint16_t>());
    case 'u' * 16 + 4:
      return visit(Integer<uint32_t, uint32_t>());
    case 'u' * 16 + 8:
      return visit(Integer<uint64_t, uint64_t>());
    default:
      throw std::invalid_argument("unsupported cell type");
  }
}

}  // namespace bpk::BOUNDPACK_ISA
