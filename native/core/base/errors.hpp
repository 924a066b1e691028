// What the core throws. The C API turns each into its status.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "boundpack.h"

namespace bpk {

struct Error : std::runtime_error {
  bpk_status status;
  Error(bpk_status status, const std::string& what) : std::runtime_error(what), status(status) {}
};

// For a stream that breaks the format's rules.
struct Corrupt : Error {
  explicit Corrupt(const std::string& what) : Error(BPK_CORRUPT, what) {}
};

// Out of line, which keeps the code of a check small.
[[noreturn]] void fail(bpk_status status, const char* what);
[[noreturn]] void fail(bpk_status status, const std::string& what);

// Of a stream.
inline void expect(bool condition, const char* otherwise) {
  if (!condition) fail(BPK_CORRUPT, otherwise);
}

// Of an argument.
inline void require(bool condition, const char* otherwise) {
  if (!condition) fail(BPK_BAD_ARGUMENT, otherwise);
}

// For sizes that a stream or a caller names, which are not negative. They stop at INT64_MAX, which
// no limit allows.
inline int64_t capped_sum(int64_t a, int64_t b) {
  return __builtin_add_overflow(a, b, &a) ? INT64_MAX : a;
}

inline int64_t capped_product(int64_t a, int64_t b) {
  return __builtin_mul_overflow(a, b, &a) ? INT64_MAX : a;
}

// Sizes have 64 bits, even where addresses have 32.
inline size_t addressable(int64_t size) {
  if (size < 0 || uint64_t(size) > PTRDIFF_MAX) fail(BPK_NO_MEMORY, "out of memory");
  return size_t(size);
}

// With commas between the thousands.
std::string with_commas(uint64_t number);

}  // namespace bpk
