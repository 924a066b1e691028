#include "encode/cell_scans.hpp"

#include <cmath>

#include "encode/device.hpp"

namespace bpk {
namespace {

template <class Work>
auto with_word(int size, Work work) {
  return size == 1   ? work(uint8_t())
         : size == 2 ? work(uint16_t())
         : size == 4 ? work(uint32_t())
                     : work(uint64_t());
}

// Sums count(b, z, y, x, cells) over runs of a window. Where `joined`, rows follow one another.
template <class Count>
int64_t sum_runs(Index shape, bool joined, Count count) {
  if (joined) shape[kX] *= shape[kY], shape[kY] = 1;
  int64_t total = 0;
  each_row(shape, [&](int64_t b, int64_t z, int64_t y) {
    for (int64_t x = 0; x < shape[kX]; x += kScannedRun)
      total += count(b, z, y, x, int(std::min<int64_t>(kScannedRun, shape[kX] - x)));
  });
  return total;
}

template <class T>
bool rows_follow(const Cells<T>& cells) {
  return !cells || (cells.stride[kX] == 1 && cells.stride[kY] == cells.shape[kX]);
}

// The oldest vector instructions cannot compare 64 bits at once.
template <class Word>
bool is_zero(Word word) {
  if constexpr (sizeof(Word) == 8) return (uint32_t(word) | uint32_t(word >> 32)) == 0;
  return word == 0;
}

// Lists the cells for which is_wanted(before, cell, after) holds, given their values as floats or
// doubles. The ends of a run are their own neighbours' mirror images.
template <class Wanted>
std::optional<std::vector<Index>> list_wanted(CellType type, Cells<const void> values,
                                              Holes skipped, size_t most, Wanted is_wanted) {
  std::vector<Index> found;
  const auto scan = [&](const auto* __restrict run, const Index& first, int cells) {
    using Real = std::decay_t<decltype(*run)>;
    const auto wanted = is_wanted(Real());
    const auto at = [&](int i) {
      return run[i < 0 ? cells > 1 : i == cells ? std::max(cells - 2, 0) : i];
    };
    const bool any =
        wanted(at(-1), run[0], at(1)) | wanted(at(cells - 2), run[cells - 1], at(cells));
    std::conditional_t<sizeof(Real) == 4, int32_t, int64_t> inner = 0;
    for (int i = 1; i < cells - 1; ++i) inner |= wanted(run[i - 1], run[i], run[i + 1]) ? 1 : 0;
    const uint8_t* hidden = skipped.row(first[kBatch], first[kZ], first[kY]);
    for (int i = 0; (any || inner) && i < cells; ++i)
      if (wanted(at(i - 1), run[i], at(i + 1)) && !(hidden && hidden[first[kX] + i]))
        found.push_back({first[kBatch], first[kZ], first[kY], first[kX] + i});
  };
  std::vector<uint64_t> patterns;
  sum_runs(values.shape, false, [&](int64_t b, int64_t z, int64_t y, int64_t x, int cells) {
    if (found.size() > most) return 0;
    const Index first{b, z, y, x};
    const void* run = values.window({first, first}, type.size).data;
    if (type.kind == 'f' && type.size == 4)
      return scan(static_cast<const float*>(run), first, cells), 0;
    if (type.kind == 'f' && type.size == 8)
      return scan(static_cast<const double*>(run), first, cells), 0;
    patterns.resize(size_t(cells)),
        widen_patterns(type.size, run, patterns.size(), patterns.data());
    return scan(to_doubles(type, patterns).data(), first, cells), 0;
  });
  if (found.size() > most) return {};
  return found;
}

}  // namespace

std::optional<Extremes> find_extremes(CellType type, Cells<const void> values, Holes holes) {
  return values.device ? values.device->find_extremes(type, values, holes)
                       : kernels().find_extremes(type.kind, type.size, values, holes);
}

Interior find_interior(CellType type, Cells<const void> values, Holes holes, uint64_t lowest,
                       uint64_t highest) {
  return values.device
             ? values.device->find_interior(type, values, holes, lowest, highest)
             : kernels().find_interior(type.kind, type.size, values, holes, lowest, highest);
}

Pairs draw_pairs(int size, Cells<const void> values, Holes holes, int64_t count) {
  if (values.device) return values.device->draw_pairs(size, values, holes, count);
  const auto drawn = Array<char>::empty({1, 1, 2, count * size});
  char *const cells = drawn.row(0, 0, 0), *const neighbours = drawn.row(0, 0, 1);
  const auto found = size_t(kernels().draw_pairs(size, values, holes, count, cells, neighbours));
  Pairs pairs{std::vector<uint64_t>(found), std::vector<uint64_t>(found)};
  widen_patterns(size, cells, found, pairs.cells.data());
  widen_patterns(size, neighbours, found, pairs.neighbours.data());
  return pairs;
}

std::optional<std::vector<Index>> list_cells(CellType type, Cells<const void> values, Holes skipped,
                                             const CellTest& test, size_t most) {
  if (test.jump)
    return list_wanted(type, values, skipped, most, [&](auto real) {
      using Real = decltype(real);
      return [least = Real(*test.jump)](Real before, Real cell, Real after) {
        return (std::abs(cell - before) > least) & (std::abs(cell - after) > least);
      };
    });
  return list_wanted(type, values, skipped, most, [&](auto real) {
    using Real = decltype(real);
    return [below = Real(test.low), above = Real(test.high)](Real, Real cell, Real) {
      return (cell < below) | (cell > above);
    };
  });
}

int64_t overwrite_classes(Holes chosen, Cells<uint8_t> classes, uint8_t number) {
  if (classes.device) return classes.device->overwrite_classes(chosen, classes, number);
  return sum_runs(chosen.shape, rows_follow(chosen) && rows_follow(classes),
                  [&, number](int64_t b, int64_t z, int64_t y, int64_t x, int cells) {
                    const uint8_t* __restrict from = chosen.row(b, z, y) + x;
                    uint8_t* __restrict to = classes.row(b, z, y) + x;
                    uint16_t found = 0;
                    for (int i = 0; i < cells; ++i)
                      found += (from[i] != 0) & !to[i], to[i] = from[i] ? number : to[i];
                    return found;
                  });
}

int64_t count_pattern(int size, Cells<const void> values, Holes skipped, uint64_t pattern,
                      uint64_t relevant) {
  if (values.device) return values.device->count_pattern(size, values, skipped, pattern, relevant);
  static constexpr uint8_t kNoneSkipped[kScannedRun] = {};
  return with_word(size, [&](auto word) {
    using Word = decltype(word);
    const auto count = [&](int64_t b, int64_t z, int64_t y, int64_t x, int cells) {
      const Word* run = values.as<const Word>().row(b, z, y) + x;
      const uint8_t* hidden = skipped ? skipped.row(b, z, y) + x : kNoneSkipped;
      uint16_t found = 0;
      for (int i = 0; i < cells; ++i)
        found += is_zero<Word>((run[i] & Word(relevant)) ^ Word(pattern)) & !hidden[i];
      return found;
    };
    return sum_runs(values.shape, rows_follow(values) && rows_follow(skipped), count);
  });
}

int64_t mark_pattern(int size, Cells<const void> values, uint64_t pattern, Cells<uint8_t> classes,
                     uint8_t number) {
  if (values.device) return values.device->mark_pattern(size, values, pattern, classes, number);
  return with_word(size, [&](auto word) {
    using Word = decltype(word);
    const auto mark = [&, pattern, number](int64_t b, int64_t z, int64_t y, int64_t x, int cells) {
      const Word* __restrict run = values.as<const Word>().row(b, z, y) + x;
      uint8_t* __restrict marks = classes.row(b, z, y) + x;
      const Word wanted = Word(pattern);
      const uint8_t given = number;
      uint16_t found = 0;
      for (int i = 0; i < cells; ++i) {
        const uint8_t is = is_zero<Word>(run[i] ^ wanted) & !marks[i];
        marks[i] |= given & uint8_t(-is), found += is;
      }
      return found;
    };
    return sum_runs(values.shape, rows_follow(values) && rows_follow(classes), mark);
  });
}

int64_t mark_uncounted(CellType type, Cells<const void> values, Holes classes,
                       Cells<uint8_t> marks) {
  if (values.device) return values.device->mark_uncounted(type, values, classes, marks);
  return with_word(type.size, [&](auto word) {
    using Word = decltype(word);
    const auto mark = [&](int64_t b, int64_t z, int64_t y, int64_t x, int cells) {
      const Word* __restrict run = values.as<const Word>().row(b, z, y) + x;
      const uint8_t* __restrict special = classes.row(b, z, y) + x;
      uint8_t* __restrict out = marks.row(b, z, y) + x;
      const Word exponent = Word(type.infinity());
      uint16_t found = 0;
      for (int i = 0; i < cells; ++i)
        found += out[i] = is_zero<Word>(~run[i] & exponent) | (special[i] != 0);
      return found;
    };
    return sum_runs(values.shape, false, mark);
  });
}

void widen_patterns(int size, const void* cells, size_t count, uint64_t* patterns) {
  with_word(size, [&](auto word) {
    std::copy_n(static_cast<const decltype(word)*>(cells), count, patterns);
  });
}

std::vector<double> to_doubles(CellType type, const std::vector<uint64_t>& patterns) {
  std::vector<double> values(patterns.size());
  const auto convert = [&](auto one) {
    std::transform(patterns.begin(), patterns.end(), values.begin(), one);
  };
  const auto single = [](uint64_t pattern) {
    const uint32_t bits = uint32_t(pattern);
    float value;
    std::memcpy(&value, &bits, 4);
    return double(value);
  };
  if (type.kind == 'u')
    convert([](uint64_t pattern) { return double(pattern); });
  else if (type.kind == 'i')
    convert([type](uint64_t pattern) { return double(type.sign_extended(pattern)); });
  else if (type.size == 2)
    convert([type](uint64_t pattern) { return type.to_double(pattern); });
  else if (type.size == 4)
    convert(single);
  else if (!values.empty())
    std::memcpy(values.data(), patterns.data(), 8 * values.size());
  return values;
}

}  // namespace bpk
