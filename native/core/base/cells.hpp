// Four-dimensional windows of cells, (batch, z, y, x).
#pragma once

#include <cstring>
#include <memory>
#include <type_traits>

#include "base/boxes.hpp"
#include "base/errors.hpp"
#include "base/memory.hpp"

namespace bpk {

class Device;

template <class T>
constexpr int64_t kCellBytes = sizeof(T);

// Strides count cells. A window without data stands for an absent argument.
template <class T>
struct Cells {
  T* data = nullptr;
  Index shape{}, stride{};
  Device* device = nullptr;  // if `data` is an address there; see encode/device.hpp

  explicit operator bool() const { return data != nullptr; }
  // To const, or to void.
  template <class U, class = std::enable_if_t<std::is_convertible_v<T*, U*>>>
  operator Cells<U>() const {
    return {data, shape, stride, device};
  }
  template <class U>
  Cells<U> as() const {
    return {reinterpret_cast<U*>(data), shape, stride, device};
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
            stride, device};
  }

  // Repeats the axes of length one.
  Cells broadcast(const Index& to) const {
    Cells wide{data, to, stride, device};
    for (int axis = 0; axis < 4; ++axis)
      if (shape[axis] != to[axis]) wide.stride[axis] = 0;
    return wide;
  }
};

inline Index c_strides(const Index& shape) {
  return {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1};
}

// Makes longer rows of windows of one shape, as far as the rows follow one another in all of them.
template <class First, class... Others>
void join_rows(Cells<First>& first, Cells<Others>&... others) {
  for (int axis : {kY, kZ, kBatch}) {
    const int64_t rows = first.shape[axis], width = first.shape[kX];
    const auto follow = [=](const auto& it) {
      return !it || rows == 1 || (it.stride[kX] == 1 && it.stride[axis] == width);
    };
    if (!(follow(first) && ... && follow(others))) return;
    const auto join = [=](auto& it) { it.shape[kX] = rows * width, it.shape[axis] = 1; };
    join(first), (join(others), ...);
  }
}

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

}  // namespace bpk
