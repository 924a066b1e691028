// Four-dimensional windows of cells, (batch, z, y, x), and scratch memory.
#pragma once

#include <algorithm>
#include <array>
#include <cfenv>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <stdexcept>

namespace BOUNDPACK_ISA {

using Index = std::array<int64_t, 4>;

// Thrown for a stream that breaks the format's rules; becomes CorruptStreamError.
struct Corrupt : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Strides count cells. A window without data stands for an absent argument.
template <class T>
struct Cells {
  T* data = nullptr;
  Index shape{}, stride{};

  explicit operator bool() const { return data != nullptr; }
  T* row(int64_t b, int64_t z, int64_t y) const {
    return data ? data + b * stride[0] + z * stride[1] + y * stride[2] : nullptr;
  }
};

template <class Visit>
void each_row(const Index& shape, Visit visit) {
  for (int64_t b = 0; b < shape[0]; ++b)
    for (int64_t z = 0; z < shape[1]; ++z)
      for (int64_t y = 0; y < shape[2]; ++y) visit(b, z, y);
}

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

// Other libraries may have set the thread to flush subnormals or to round another way.
class DefaultRounding {
 public:
  DefaultRounding() { std::fegetenv(&saved_), std::fesetenv(FE_DFL_ENV); }
  ~DefaultRounding() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

// Cache-aligned, uninitialised memory that only grows.
class Scratch {
 public:
  template <class T>
  T* reserve(size_t count) {
    if (count * sizeof(T) > capacity_) {
      memory_.reset(::operator new(count * sizeof(T), kAlignment));
      capacity_ = count * sizeof(T);
    }
    return static_cast<T*>(memory_.get());
  }

  template <class T>
  T* zeros(size_t count) {
    return static_cast<T*>(std::memset(reserve<T>(count), 0, count * sizeof(T)));
  }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Release {
    void operator()(void* memory) const { ::operator delete(memory, kAlignment); }
  };
  std::unique_ptr<void, Release> memory_;
  size_t capacity_ = 0;
};

// Boxes of one shape that cover an array, numbered in C order.
struct Tiling {
  Index shape, tile, count;

  Tiling(const Index& shape, const Index& tile) : shape(shape), tile(tile) {
    for (int axis = 0; axis < 4; ++axis) count[axis] = ceil_div(shape[axis], tile[axis]);
  }

  int64_t size() const { return count[0] * count[1] * count[2] * count[3]; }
  int64_t tile_cells() const { return tile[0] * tile[1] * tile[2] * tile[3]; }

  Index origin(int64_t number) const {
    Index origin;
    for (int axis = 3; axis >= 0; number /= count[axis--])
      origin[axis] = number % count[axis] * tile[axis];
    return origin;
  }

  Index extent(const Index& origin) const {
    Index extent;
    for (int axis = 0; axis < 4; ++axis)
      extent[axis] = std::min(tile[axis], shape[axis] - origin[axis]);
    return extent;
  }

  // Calls visit(number, origin) for each tile that meets a window.
  template <class Visit>
  void each_touching(const Index& start, const Index& size, Visit visit) const {
    Index first, touched;
    for (int axis = 0; axis < 4; ++axis) {
      first[axis] = start[axis] / tile[axis];
      touched[axis] = ceil_div(start[axis] + size[axis], tile[axis]) - first[axis];
    }
    each_row(touched, [&](int64_t b, int64_t z, int64_t y) {
      for (int64_t x = 0; x < touched[3]; ++x) {
        Index at{b, z, y, x};
        int64_t number = 0;
        for (int axis = 0; axis < 4; ++axis) {
          number = number * count[axis] + first[axis] + at[axis];
          at[axis] = (first[axis] + at[axis]) * tile[axis];
        }
        visit(number, at);
      }
    });
  }
};

}  // namespace BOUNDPACK_ISA
