#include "decode/averaging.hpp"

#include <cmath>

namespace bpk {
namespace {

constexpr int64_t kColumns = 1024;  // samples of a row at a time, whose sums stay in the cache

// Along one axis. KnownCells and blocks count from the region's first.
struct BlockAxis {
  int64_t start, stop;  // of the region
  int own_shift, shift;
  int64_t stride;

  int64_t samples() const { return ((stop - 1) >> own_shift) - (start >> own_shift) + 1; }
  int64_t blocks() const { return ((stop - 1) >> shift) - (start >> shift) + 1; }
  int64_t first_sample(int64_t block) const {
    if (block >= blocks()) return samples();
    return block ? (((start >> shift) + block) << (shift - own_shift)) - (start >> own_shift) : 0;
  }
  int64_t cells_in(int64_t sample) const {
    const int64_t first = ((start >> own_shift) + sample) << own_shift;
    return std::min(stop - first, int64_t(1) << own_shift) - std::max<int64_t>(start - first, 0);
  }
};

class BlockAdder {
 public:
  BlockAdder(const KnownCells& samples, const Shape& shifts, const Shape& shape)
      : samples_(samples) {
    int bits = 0;
    for (size_t axis = 0; axis < shifts.size(); ++axis) {
      const int64_t start = samples.region.start[axis];
      const BlockAxis it{start, start + samples.region.shape[axis], int(samples.shifts[axis]),
                         int(shifts[axis]), samples.strides[axis]};
      // By the array and not the region, so that every region sums in the same order.
      if (shape[axis] > 1) outer_.push_back(it);
      bits += std::min(it.shift, bit_length(uint64_t(shape[axis] - 1)));
    }
    unit_ = std::ldexp(1.0, -bits);
    if (!outer_.empty()) inner_ = outer_.back(), outer_.pop_back();
  }

  // Of the blocks with the numbers from `first` to `end`.
  void add(int64_t first, int64_t end, const Sums& to) const {
    const int64_t width = inner_.blocks();
    Shape starts(outer_.size()), stops(outer_.size()), row(outer_.size());
    const auto columns = Array<double>::empty({1, 1, 3, kColumns});
    for (int64_t count; first < end; first += count) {
      const int64_t block = first % width;
      count = std::min(width - block, end - first);
      int64_t rest = first / width;
      for (size_t axis = outer_.size(); axis--; rest /= outer_[axis].blocks()) {
        const int64_t at = rest % outer_[axis].blocks();
        starts[axis] = outer_[axis].first_sample(at),
        stops[axis] = outer_[axis].first_sample(at + 1);
      }
      const int64_t stop = inner_.first_sample(block + count);
      for (int64_t x = inner_.first_sample(block); x < stop; x += kColumns) {
        const int64_t taken = std::min(kColumns, stop - x);
        add_rows(starts, stops, row, x, taken, columns.data);
        add_columns(x, taken, columns.data, to.sums.data + (first - block),
                    to.weights.data + (first - block));
      }
      if (!samples_.has_apart) continue;
      // Each run of blocks that have nothing to average.
      for (int64_t at = 0, run; at < count; at += run + 1) {
        for (run = 0; at + run < count && !to.weights.data[first + at + run];) ++run;
        if (run)
          find_apart(starts, stops, row, block + at, block + at + run, columns.data,
                     to.apart.data + (first - block));
      }
    }
  }

 private:
  // Calls visit(place, weight) for the samples at `x` of each row from `starts` to `stops`.
  template <class Visit>
  void each_row(const Shape& starts, const Shape& stops, Shape& row, int64_t x, Visit visit) const {
    for (row = starts;;) {
      int64_t place = x * inner_.stride;
      double weight = unit_;
      for (size_t axis = 0; axis < outer_.size(); ++axis)
        place += row[axis] * outer_[axis].stride,
            weight *= double(outer_[axis].cells_in(row[axis]));
      visit(place, weight);
      size_t axis = row.size();
      for (; axis && ++row[axis - 1] == stops[axis - 1]; --axis) row[axis - 1] = starts[axis - 1];
      if (!axis) return;
    }
  }

  // `columns` gets their sums and their weights, and has as much room again.
  void add_rows(const Shape& starts, const Shape& stops, Shape& row, int64_t x, int64_t count,
                double* columns) const {
    std::fill_n(columns, count, 0), std::fill_n(columns + kColumns, count, 0);
    each_row(starts, stops, row, x, [&](int64_t place, double weight) {
      load(place, count, columns + 2 * kColumns);
      add_row(place, count, weight, columns + 2 * kColumns, columns, columns + kColumns);
    });
  }

  // For the blocks from `first` to `end` of a row of them. `values` is room for samples.
  void find_apart(const Shape& starts, const Shape& stops, Shape& row, int64_t first, int64_t end,
                  double* values, double* apart) const {
    const int64_t origin = inner_.start >> inner_.own_shift, stop = inner_.first_sample(end);
    const int more = inner_.shift - inner_.own_shift;
    const uint8_t* const marks = samples_.marks;
    for (int64_t start = inner_.first_sample(first); start < stop; start += kColumns) {
      const int64_t count = std::min(kColumns, stop - start);
      each_row(starts, stops, row, start, [&](int64_t place, double) {
        load(place, count, values);
        for (int64_t x = 0; x < count; ++x) {
          double& shown = apart[((origin + start + x) >> more) - (origin >> more)];
          if (values[x] != shown && (!marks || marks[place + x * inner_.stride] == kApartMark))
            shown = nearer_zero(shown, values[x]);
        }
      });
    }
  }

  void load(int64_t place, int64_t count, double* __restrict to) const {
    const CellType type = samples_.type;
    const int64_t stride = inner_.stride;
    const auto convert = [&](auto cell, auto value_of) {
      const auto* __restrict from = static_cast<const decltype(cell)*>(samples_.values) + place;
      if (stride == 1)
        for (int64_t x = 0; x < count; ++x) to[x] = value_of(from[x]);
      else
        for (int64_t x = 0; x < count; ++x) to[x] = value_of(from[x * stride]);
    };
    const auto cast = [&](auto cell) { convert(cell, [](auto it) { return double(it); }); };
    if (type.is_float() && type.size == 2)
      convert(uint16_t(), [type](uint16_t it) { return type.to_double(it); });
    else if (type.is_float())
      type.size == 4 ? cast(float()) : cast(double());
    else if (type.size <= 2)
      type.kind == 'i' ? (type.size == 1 ? cast(int8_t()) : cast(int16_t()))
                       : (type.size == 1 ? cast(uint8_t()) : cast(uint16_t()));
    else
      type.kind == 'i' ? (type.size == 4 ? cast(int32_t()) : cast(int64_t()))
                       : (type.size == 4 ? cast(uint32_t()) : cast(uint64_t()));
  }

  void add_row(int64_t place, int64_t count, double weight, const double* __restrict values,
               double* __restrict sums, double* __restrict weights) const {
    const int64_t stride = inner_.stride;
    const auto add_each = [&](auto weight_at) {
      for (int64_t x = 0; x < count; ++x) {
        const double its = weight_at(x), value = values[x];
        sums[x] += its * (its ? value : 0), weights[x] += its;
      }
    };
    if (const double* counts = samples_.counts)
      add_each([=, unit = unit_](int64_t x) { return counts[place + x * stride] * unit; });
    else if (const uint8_t* marks = samples_.marks)
      add_each([=](int64_t x) { return marks[place + x * stride] ? 0 : weight; });
    else
      add_each([=](int64_t) { return weight; });
  }

  // To a row of blocks.
  void add_columns(int64_t first, int64_t count, double* columns, double* sums,
                   double* weights) const {
    double* const column_weights = columns + kColumns;
    if (inner_.own_shift && !samples_.counts) {
      // Only a row's ends can stand for less than a whole block.
      const auto scale = [&](int64_t start, int64_t stop) {
        const auto cells = double(inner_.cells_in(first + start));
        for (int64_t x = start; x < stop; ++x) columns[x] *= cells, column_weights[x] *= cells;
      };
      scale(0, 1), scale(1, count - 1);
      if (count > 1) scale(count - 1, count);
    }
    const int more = inner_.shift - inner_.own_shift;
    if (!more) {
      for (int64_t x = 0; x < count; ++x) sums[first + x] += columns[x];
      for (int64_t x = 0; x < count; ++x) weights[first + x] += column_weights[x];
      return;
    }
    const int64_t origin = (inner_.start >> inner_.own_shift) + first;
    const int64_t size = int64_t(1) << more, first_block = inner_.start >> inner_.shift;
    for (int64_t x = 0; x < count;) {
      const int64_t block = ((origin + x) >> more) - first_block;
      const int64_t stop = x + std::min(count - x, size - ((origin + x) & (size - 1)));
      double sum = sums[block], weight = weights[block];
      for (; x < stop; ++x) sum += columns[x], weight += column_weights[x];
      sums[block] = sum, weights[block] = weight;
    }
  }

  const KnownCells& samples_;
  std::vector<BlockAxis> outer_;
  BlockAxis inner_{0, 1, 0, 0, 1};
  double unit_;  // the weight of a cell: a power of two that keeps the sums from overflowing
};

}  // namespace

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size());
  int64_t cells = 1;
  for (size_t axis = shape.size(); axis--; cells *= shape[axis]) strides[axis] = cells;
  return strides;
}

Sums::Sums(Region region, bool has_apart) : blocks(std::move(region)) {
  const Index shape{1, 1, 1, cell_count(blocks.shape)};
  sums = Array<double>::zeros(shape), weights = Array<double>::zeros(shape);
  if (has_apart) apart = Array<double>::empty(shape), std::fill_n(apart.data, apart.size(), NAN);
}

Sums add_up(const KnownCells& samples, const Shape& shifts, const Shape& shape, Workers& workers) {
  const Sums sums(blocks_of(samples.region, shifts), samples.has_apart);
  const BlockAdder adder(samples, shifts, shape);
  const int64_t blocks = sums.sums.size(),
                cells = cell_count(blocks_of(samples.region, samples.shifts).shape);
  const int64_t tasks = std::min(blocks, ceil_div(cells, kTaskCells));
  workers.each(tasks, [&](int64_t task) {
    adder.add(blocks * task / tasks, blocks * (task + 1) / tasks, sums);
  });
  return sums;
}

}  // namespace bpk
