// Four-dimensional windows of cells, (batch, z, y, x), and the memory behind them.
#pragma once

#include <cstring>
#include <memory>
#include <new>
#include <type_traits>

#include "base/boxes.hpp"
#include "base/errors.hpp"

namespace bpk {

template <class T>
constexpr int64_t kCellBytes = sizeof(T);

// Strides count cells. A window without data stands for an absent argument.
template <class T>
struct Cells {
  T* data = nullptr;
  Index shape{}, stride{};

  explicit operator bool() const { return data != nullptr; }
  // To const, or to void.
  template <class U, class = std::enable_if_t<std::is_convertible_v<T*, U*>>>
  operator Cells<U>() const {
    return {data, shape, stride};
  }
  template <class U>
  Cells<U> as() const {
    return {reinterpret_cast<U*>(data), shape, stride};
  }

  int64_t size() const { return cell_count(shape); }
  T* row(int64_t b, int64_t z, int64_t y) const {
    return data ? data + b * stride[0] + z * stride[1] + y * stride[2] : nullptr;
  }

  // Cells of type void have `cell_bytes` each. A window of an absent window is absent.
  Cells window(const Box& box, int64_t cell_bytes = kCellBytes<T>) const {
    using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
    int64_t offset = 0;
    for (int axis = 0; axis < 4; ++axis) offset += box.start[axis] * stride[axis];
    if (!data) return {};
    return {reinterpret_cast<T*>(reinterpret_cast<Byte*>(data) + offset * cell_bytes), box.shape(),
            stride};
  }

  // Repeats the axes of length one.
  Cells broadcast(const Index& to) const {
    Cells wide{data, to, stride};
    for (int axis = 0; axis < 4; ++axis)
      if (shape[axis] != to[axis]) wide.stride[axis] = 0;
    return wide;
  }
};

inline Index c_strides(const Index& shape) {
  return {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1};
}

// Uninitialised and aligned to the cache; a large one lies on huge pages, where there are any.
std::shared_ptr<void> allocate(int64_t bytes);

// A window that keeps its memory alive. Copies share the cells.
template <class T>
struct Array : Cells<T> {
  std::shared_ptr<void> owner;

  static Array empty(const Index& shape, int64_t cell_bytes = kCellBytes<T>) {
    auto memory = allocate(capped_product(cell_count(shape), cell_bytes));
    return {{static_cast<T*>(memory.get()), shape, c_strides(shape)}, std::move(memory)};
  }
  static Array zeros(const Index& shape) {
    Array array = empty(shape);
    std::memset(array.data, 0, size_t(array.size()) * sizeof(T));
    return array;
  }
  Array window(const Box& box, int64_t cell_bytes = kCellBytes<T>) const {
    return {Cells<T>::window(box, cell_bytes), owner};
  }
};

// From one allocation, which spares them most page faults.
std::vector<Array<int32_t>> empty_bands(const std::vector<Index>& shapes);

// Between windows of one shape, with any strides.
void copy_cells(Cells<const void> from, Cells<void> to, int cell_bytes);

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

}  // namespace bpk
