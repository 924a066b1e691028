#include "encode/spent_cells.hpp"

#include <utility>

namespace bpk {
namespace {

constexpr int64_t kRun = 256;  // cells; most runs have none that is unchanged

// Each loop is one that compilers vectorise.
template <class Word>
void compare_run(const Word* values, const Word* old, int64_t first, int64_t count, CellType type,
                 const std::vector<uint64_t>& kept, SpentCells& found) {
  uint8_t* __restrict unchanged = found.unchanged.data() + first, * __restrict spent =
                                                                      found.spent.data() + first;
  old += first;
  int same = 0, used = 0;
  for (int64_t n = 0; n < count; ++n) same += unchanged[n] = values[n] == old[n];
  if (same) {
    const Word exponent = type.is_float() ? Word(type.infinity()) : 0,
               all = exponent ? exponent : 1;
    for (int64_t n = 0; n < count; ++n)
      spent[n] = unchanged[n] & (values[n] != 0) & (Word(values[n] & exponent) != all);
    for (const uint64_t pattern : kept)
      for (int64_t n = 0; n < count; ++n) spent[n] &= values[n] != Word(pattern);
    for (int64_t n = 0; n < count; ++n) used += spent[n];
  }
  found.spent_count += used, found.ordinary += count - same + used;
}

template <class Word>
SpentCells compare(const Strided& values, const void* old, CellType type,
                   const std::vector<uint64_t>& kept) {
  const auto count = size_t(cell_count(values.shape));
  SpentCells found{Bytes(count), Bytes(count)};
  Shape rows = values.shape;
  const int64_t width = std::exchange(rows.back(), 1), stride = values.strides.back();
  int64_t done = 0;
  all_indices(rows, [&](const Shape& row) {
    const uint8_t* cell = cell_at(values, row);
    for (int64_t left = width, length; left; left -= length, done += length) {
      Word run[kRun];  // which is aligned, whatever the chunk is
      length = std::min(left, kRun);
      if (stride == sizeof(Word))
        std::memcpy(run, cell, size_t(length) * sizeof(Word));
      else
        for (int64_t n = 0; n < length; ++n) std::memcpy(run + n, cell + n * stride, sizeof(Word));
      compare_run(run, static_cast<const Word*>(old), done, length, type, kept, found);
      cell += length * stride;
    }
    return true;
  });
  return found;
}

}  // namespace

SpentCells find_spent_cells(const Strided& values, int components, const void* old, CellType type,
                            const std::vector<uint64_t>& kept) {
  Strided words = values;
  words.shape.push_back(components), words.strides.push_back(type.size);
  const auto run = type.size == 1   ? compare<uint8_t>
                   : type.size == 2 ? compare<uint16_t>
                   : type.size == 4 ? compare<uint32_t>
                                    : compare<uint64_t>;
  return run(words.with_fewest_axes(), old, type, kept);
}

}  // namespace bpk
