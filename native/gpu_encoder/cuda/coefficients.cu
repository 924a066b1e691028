// Rounds a wavelet's coefficients. These follow wavelet.cpp and rerounding.cpp in
// core/kernels/simd/, and core/encode/rerounding.cpp.

constexpr int kRestUnits = 64, kMaxCountedSize = 3;

__device__ inline int size_of(int value) { return value < 0 ? -value : value; }

KERNEL round_band(Round job) {
  WordEnds ends = no_ends();
  each_cell(
      job.count, [&](Word place) { return job.band[place]; },
      [&](Word place, int value) {
        const float exact = lesser(greater(float(value) * job.inverse, -2e9f), 2e9f);
        const int steps = job.band[place] = int(exact + (exact < 0 ? -job.rounding : job.rounding));
        if (job.rests)
          job.rests[place] = static_cast<signed char>(int((exact - float(steps)) * kRestUnits));
        ends.lowest[0] = lesser(ends.lowest[0], steps),
        ends.highest[0] = greater(ends.highest[0], steps);
      });
  report_ends(ends, job.results);
}

// Of the 27 cells around one, in C order. Zero beyond the band.
__device__ inline int neighbour(const int* band, const Shape& shape, Shape at, Word number) {
  at.depth += number / 9 - 1, at.height += number / 3 % 3 - 1, at.width += number % 3 - 1;
  const bool inside = at.depth < shape.depth && at.height < shape.height && at.width < shape.width;
  return inside ? band[ravel(at, shape)] : 0;
}

// Few ones are in doubt, so those are dealt out anew. They are dropped once no neighbour needs
// them.
KERNEL find_costly_ones(GRID_CONSTANT DropOnes job) {
  __shared__ Word doubtful[kAtOnce * kThreads], count;
  const Word first = blockIdx.x * kAtOnce * kThreads + threadIdx.x, cells = cells_in(job.shape);
  if (!threadIdx.x) count = 0;
  __syncthreads();
  int values[kAtOnce], rests[kAtOnce];
#pragma unroll
  for (Word n = 0; n < kAtOnce; ++n) {
    const Word place = lesser(first + n * kThreads, cells - 1);
    values[n] = job.band[place], rests[n] = job.rests[place];
  }
#pragma unroll
  for (Word n = 0, place = first; n < kAtOnce; ++n, place += kThreads)
    if (place < cells && size_of(values[n]) == 1 && values[n] * rests[n] < job.least[0])
      doubtful[atomicAdd(&count, 1u)] = place;
  __syncthreads();
  for (Word number = threadIdx.x; number < count; number += kThreads) {
    const Word place = doubtful[number];
    const Shape at = unravel(place, job.shape);
    int total = -1;
#pragma unroll
    for (Word other = 0; other < 27; ++other)
      total += lesser(size_of(neighbour(job.band, job.shape, at, other)), kMaxCountedSize);
    if (job.band[place] * job.rests[place] < job.least[total])
      atomicOr(job.drops + place / 32, 1u << place % 32);
  }
}

KERNEL drop_ones(DropOnes job) {
  const Word word = thread_number();
  for (Word drops = 32 * word < cells_in(job.shape) ? job.drops[word] : 0; drops;
       drops &= drops - 1) {
    const Word place = 32 * word + __ffs(drops) - 1;
    job.rests[place] += job.band[place] * kRestUnits, job.band[place] = 0;
  }
}

KERNEL scale_errors(ScaleErrors job) {
  const auto scaled = [&](Word place) {
    const float error = float(int(Word(job.decoded[place]) - Word(job.wanted[place]))) * job.scale;
    const int held = int(lesser(greater(error, float(-job.most)), float(job.most)));
    return short(job.holes && job.holes[place] ? job.most : held);
  };
  each_cell(job.count, scaled, [&](Word place, short error) {
    job.errors[place / job.width * job.pitch + place % job.width] = error;
  });
}

__device__ inline int warp_sum(int own) {
  for (Word other = 16; other; other /= 2)
    own += int(__shfl_sync(~0u, Word(own), threadIdx.x % 32 ^ other));
  return own;
}

// What a step of one coefficient adds to the errors around it.
class Ripple {
 public:
  __device__ Ripple(const Reround& job, const Shape& at, int move)
      : height_(move * job.height), pitch_(job.pitch), plane_(job.pitch * job.error_shape.height) {
    const auto clipped = [](const Responses& it, Word index, Word length, int& first, Word& count) {
      const int centre = int(index) * it.spacing + it.offset, before = lesser(it.core, centre);
      first = centre - before, count = before + lesser(it.core + 1, int(length) - centre);
      return it.weights + index * it.width + it.reach - before;
    };
    int z, y;
    along_z_ = clipped(job.along_z, at.depth, job.error_shape.depth, z, planes_);
    along_y_ = clipped(job.along_y, at.height, job.error_shape.height, y, rows_);
    const Responses& across = job.along_x;
    along_x_ = across.weights + at.width * across.width, columns_ = 2 * across.reach + 1;
    errors_ = job.errors + (at.batch * job.error_shape.depth + z) * plane_ + y * pitch_ +
              (int(at.width) * across.spacing + across.offset - across.reach);
  }

  // Calls visit(error's place, error, changed error) for the cells of one among `threads`.
  template <class Visit>
  __device__ void each(Word thread, Word threads, Visit visit) const {
    const auto scaled = [](int a, int b) { return short((a * b + 0x4000) >> 15); };
    for (Word cell = thread; cell < rows_ * columns_; cell += threads) {
      const Word y = cell / columns_, x = cell % columns_;
      const short along_x = along_x_[x], along_y = along_y_[y];
      short* const errors = errors_ + y * pitch_ + x;
      for (Word first = 0; first < planes_; first += kPlanes) {
        short loaded[kPlanes];
#pragma unroll
        for (Word n = 0; n < kPlanes; ++n)
          loaded[n] = errors[lesser(first + n, planes_ - 1) * plane_];
#pragma unroll
        for (Word n = 0, z = first; n < kPlanes; ++n, ++z) {
          if (z >= planes_) break;
          const short change = scaled(scaled(short(height_ * along_z_[z] >> 12), along_x), along_y);
          visit(errors + z * plane_, loaded[n], short(loaded[n] + change));
        }
      }
    }
  }

 private:
  static constexpr Word kPlanes = 6;  // whose loads overlap

  const int height_;
  const Word pitch_, plane_;
  const short *along_z_, *along_y_, *along_x_;
  Word planes_, rows_, columns_;
  short* errors_;
};

// The step that pays, or 0. The whole warp weighs one coefficient.
__device__ inline int paying_move(const Reround& job, const Shape& at) {
  const Word place = ravel(at, job.shape), lane = threadIdx.x % 32;
  const int value = job.band[place], move = job.rests[place] > 0 ? 1 : -1;
  if (value == job.ends[move > 0]) return 0;
  // Beyond the ends of a row, its last cells count again.
  Word number = lane;
  if ((number % 3 == 0 && !at.width) || (number % 3 == 2 && at.width + 1 == job.shape.width))
    number += 1 - number % 3;
  const int size = lane < 27 ? size_of(neighbour(job.band, job.shape, at, number)) : 0;
  const auto miss = [&](short error) {
    return lesser(greater(int(short(size_of(error))), job.safe), job.missed);
  };
  int misses = 0;
  Ripple(job, at, move).each(lane, 32, [&](short*, short before, short after) {
    misses += miss(after) - miss(before);
  });
  misses = warp_sum(misses);
  const bool shrinks = value * move < 0;
  if (!shrinks && misses >= 0) return 0;
  const int total =
      warp_sum(lesser(size, 2 * job.most_total)) - lesser(size_of(value), 2 * job.most_total);
  const int cost = job.step_costs[lesser(total, job.most_total)];
  return misses + (shrinks ? -cost : cost) < 0 ? move : 0;
}

// A tile has at most 64 rows, and a column for each lane. Its coefficients must be weighed in
// order, but few of them move. So the warps weigh the next ones all at once, and their verdicts
// stand up to the first that moves.
extern "C" __global__ void __launch_bounds__(kReroundingWarps * 32)
    reround(GRID_CONSTANT Reround job) {
  __shared__ Word marks[64];
  __shared__ unsigned short tried[64 * 32];
  __shared__ int moves[kReroundingWarps];
  const Word warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  Shape start = unravel(blockIdx.x, job.tiles);
  start.depth = (2 * start.depth + job.first_tile.depth) * job.tile.depth;
  start.height = (2 * start.height + job.first_tile.height) * job.tile.height;
  start.width = (2 * start.width + job.first_tile.width) * job.tile.width;
  const auto cell_of = [&](Word cell) {
    return Shape{start.batch, start.depth + cell / 32 / job.tile.height,
                 start.height + cell / 32 % job.tile.height, start.width + cell % 32};
  };
  const Word rows = lesser(job.tile.depth, job.shape.depth - start.depth) * job.tile.height;
  for (Word row = warp; row < rows; row += kReroundingWarps) {
    const Shape at = cell_of(row * 32 + lane);
    const bool inside = at.height < job.shape.height && at.width < job.shape.width;
    const Word place = inside ? ravel(at, job.shape) : 0;
    const int far = Byte(job.band[place]) ? job.far_rest : job.far_rest_of_zero;
    const Word columns = __ballot_sync(~0u, inside && size_of(job.rests[place]) > far);
    if (!lane) marks[row] = columns;
  }
  __syncthreads();
  Word count = 0;
  for (Word row = 0; row < rows; count += __popc(marks[row++]))
    if (row % kReroundingWarps == warp && marks[row] >> lane & 1)
      tried[count + __popc(marks[row] & ((1u << lane) - 1))] = row * 32 + lane;
  for (Word next = 0; __syncthreads(), next < count;) {
    const int own = next + warp < count ? paying_move(job, cell_of(tried[next + warp])) : 0;
    if (!lane) moves[warp] = own;
    __syncthreads();
    const Word first = __ffs(__ballot_sync(~0u, lane < kReroundingWarps && moves[lane]));
    next += first ? first : kReroundingWarps;
    if (!first) continue;
    const Shape at = cell_of(tried[next - 1]);
    const int move = moves[first - 1];
    Ripple(job, at, move)
        .each(threadIdx.x, kReroundingWarps * 32,
              [](short* error, short, short after) { *error = after; });
    const Word place = ravel(at, job.shape);
    if (!threadIdx.x) job.band[place] += move, job.rests[place] -= move * kRestUnits;
  }
}
