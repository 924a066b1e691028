#include "decode/lifting.hpp"

#include "kernels/kernels.hpp"

namespace bpk {

void lift_halves(const Array<int32_t> (&halves)[8], AxisSet axes, bool inverse, Workers& workers) {
  if (axes == axis_bit(kX)) return;
  const int columns = 1 + (axes & axis_bit(kX));
  std::vector<std::pair<AxisSet, Box>> jobs;
  for (AxisSet column = 0; column < columns; ++column) {
    const Index& shape = halves[column].shape;
    Index unit{1, 1, 1, 32};
    for (int axis : {kZ, kY})
      if (axes & axis_bit(axis)) unit[axis] = shape[axis];
    const int64_t cells = std::max(cell_count(shape) * columns / workers.count(), kTaskCells / 16);
    for (const Box& piece : split(whole(shape), unit, cells)) jobs.emplace_back(column, piece);
  }
  const auto lift = [&](const std::pair<AxisSet, Box>& job) {
    const auto share = [&](AxisSet parity) {
      const Cells<int32_t>& half = halves[parity];
      return half.window(intersection(job.second, whole(half.shape)));
    };
    for (int axis : {inverse ? kZ : kY, inverse ? kY : kZ})
      for (AxisSet parity = job.first; parity < 8; parity += 2)
        if (!(parity & ~axes) && parity & axis_bit(axis))
          kernels().lift(share(parity ^ axis_bit(axis)), share(parity), axis, inverse);
  };
  if (halves[0].size() < kTaskCells / 32)  // too few to wait for another thread
    std::for_each(jobs.begin(), jobs.end(), lift);
  else
    workers.each(jobs, lift);
}

void interpolate_halves(const Array<int32_t> (&halves)[8], AxisSet axes, bool inverse,
                        Workers& workers) {
  const int32_t sign = inverse ? 1 : -1;
  for (int axis : {inverse ? kZ : kX, kY, inverse ? kX : kZ})
    for (AxisSet parity : parities(axes)) {
      if (!(parity & axis_bit(axis))) continue;
      const Cells<int32_t>&low = halves[parity ^ axis_bit(axis)], &high = halves[parity];
      workers.each(split(whole(high.shape)), [&](const Box& piece) {
        const int64_t first = piece.start[kX], stop = piece.stop[kX], last = low.shape[axis] - 1;
        each_row(piece.shape(), [&](int64_t b, int64_t z, int64_t y) {
          Index at{piece.start[kBatch] + b, piece.start[kZ] + z, piece.start[kY] + y, 0};
          int32_t* __restrict odd = high.row(at[kBatch], at[kZ], at[kY]);
          const int32_t* before = low.row(at[kBatch], at[kZ], at[kY]);
          const int32_t* after = before + (at[axis] < last) * low.stride[axis];
          const int64_t inner = axis == kX ? std::min(stop, last) : stop;
          const auto half = [](int32_t sum) { return (sum >> 1) + (sum & 1); };
          for (int64_t x = first; x < inner; ++x) odd[x] += sign * half(before[x] + after[x]);
          if (inner < stop) odd[last] += sign * half(before[last] + before[last]);
        });
      });
    }
}

}  // namespace bpk
