// The loops behind fitting a predictor. Every sum has a fixed order, so all builds agree.
#include <cmath>

#include "block.hpp"
#include "kernels/sampling.hpp"
#include "lanes.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

// On smooth data, the large errors at a block's edges would lead a first fit far astray.
constexpr double kEdgeShare = 0.003;
constexpr int64_t kCachedCells = 1 << 17, kRunsAhead = 4;
typedef int32_t GroupInts __attribute__((vector_size(4 * kGroup)));

INLINE Doubles widened(GroupInts ints) {
#ifdef __AVX2__
  return _mm256_cvtepi32_pd(__m128i(ints));  // GCC would convert two halves
#else
  return __builtin_convertvector(ints, Doubles);
#endif
}

}  // namespace

// Neighbours beyond a block's edges, and holes, give way to the anchor, as in the coder.
Samples sample_cells(const Band& band, Cells<const int32_t> values, Cells<const uint8_t> holes,
                     int64_t wanted) {
  const int taps = int(band.taps.size());
  Samples samples{taps, {}};
  if (values.shape[kX] < kGroup) return samples;
  const SampledRuns runs(band, wanted);
  samples.groups = Array<int32_t>::empty({1, 1, wanted + kSideBySide, taps + 1});
  int64_t filled = 0, offsets[kMaxTaps], hole_offsets[kMaxTaps];
  for (int t = 0; t < taps; ++t) {
    const Tap& tap = band.taps[t];
    offsets[t] = tap.dz * values.stride[1] + tap.dy * values.stride[2] + tap.dx;
    hole_offsets[t] = tap.dz * holes.stride[1] + tap.dy * holes.stride[2] + tap.dx;
  }

  // One tap in each row that has any, and the cell's own.
  int64_t row_offsets[kMaxTaps + 1] = {0};
  int tap_rows = 1;
  for (int t = 0; t < taps; ++t)
    if (const int64_t offset = offsets[t] - band.taps[t].dx;
        !std::count(row_offsets, row_offsets + tap_rows, offset))
      row_offsets[tap_rows++] = offset;
  const bool is_far = values.size() > kCachedCells && values.stride == c_strides(values.shape);

  for (int64_t turn = 0; turn < runs.most_turns() && filled < wanted * (taps + 1); ++turn) {
    if (is_far) {
      const int64_t place = runs.place_of(turn + kRunsAhead);
      for (int n = 0; n < tap_rows; ++n)
        for (int dx : {-2, kSideBySide + 1}) prefetch(values.data, place + row_offsets[n] + dx);
    }
    runs.each_group(turn, [&](const SampledGroup& group) __attribute__((always_inline)) {
      const auto [batch, z, y, x, inner, stop, present, at_edge] = group;
      const GroupInts column = GroupInts{0, 1, 2, 3} + inner;
      const auto in_block = [&](int dx) { return (column + dx >= 0) & (column + dx < group.stop); };
      const int32_t* cell = values.row(batch, z, y) + x;
      const uint8_t* hole = holes ? holes.row(batch, z, y) + x : nullptr;
      auto solid = [hole](int64_t offset) {
        return (load<int32_t>(hole + offset) & GroupInts{0xff, 0xff00, 0xff0000, ~0xffffff}) == 0;
      };
      const GroupInts usable =
          in_block(0) & in_block(-1) & (hole ? solid(0) & solid(-1) : ~GroupInts{});
      const GroupInts anchor = band.anchored ? load<GroupInts>(cell - 1) : GroupInts{};
      int32_t* differences = samples.groups.data + filled;
      GroupInts active{};
      for (int t = 0; !at_edge && !hole && t < taps; ++t) {
        const GroupInts difference = load<GroupInts>(cell + offsets[t]) - anchor;
        store(differences + t * kGroup, difference);
        active |= difference;
      }
      for (int t = 0; (at_edge || hole) && t < taps; ++t) {
        const int32_t mask = -int32_t(present >> t & 1);
        GroupInts difference = (load<GroupInts>(cell + (offsets[t] & mask)) - anchor) & usable &
                               mask & in_block(band.taps[t].dx);
        if (hole) difference &= solid(hole_offsets[t] & mask);
        store(differences + t * kGroup, difference);
        active |= difference;
      }
      store(differences + taps * kGroup, (load<GroupInts>(cell) - anchor) & usable);
      samples.visited += kGroup;
      if (!(active[0] | active[1] | active[2] | active[3])) return;
      filled += kGroup * (taps + 1);
      samples.at_edge.push_back(at_edge);
    });
  }
  return samples;
}

void weighted_products(const Samples& samples, const double* weights, double floor,
                       double* products) {
  constexpr int kBatch = 8;  // groups whose products are summed before memory is touched
  const int taps = samples.taps, size = taps + 1;
  const int64_t groups = samples.cells() / kGroup;
  Doubles sums[(kMaxTaps + 1) * (kMaxTaps + 1)];
  std::fill_n(sums, size * size, Doubles{});
  for (int64_t first = 0; first < groups; first += kBatch) {
    Doubles columns[kMaxTaps + 1][kBatch], shares[kBatch];
    const int real = int(std::min<int64_t>(kBatch, groups - first));
    const int32_t* batch = samples.groups.data + first * size * kGroup;
    for (int g = 0; g < kBatch; ++g, batch += size * kGroup)
      for (int t = 0; t < size; ++t)
        columns[t][g] = g < real ? widened(load<GroupInts>(batch + t * kGroup)) : Doubles{};
    Doubles errors[kBatch];
    EACH(g, kBatch) errors[g] = columns[taps][g];
    if (weights) {
      for (int t = 0; t < taps; ++t)
        EACH(g, kBatch) errors[g] -= weights[t] * columns[t][g];
      // The coder follows the local scale, so an error costs by its size beside its neighbours'.
      double scales[kBatch];
      EACH(g, kBatch) scales[g] = total(errors[g] * errors[g]) / kGroup;
      for (double& it : scales) it = floor + std::sqrt(it), it = 1.0 / (it * it);
      EACH(g, kBatch) shares[g] = Doubles{} + scales[g];
    } else {
      for (int g = 0; g < kBatch; ++g) {
        Doubles error = magnitude(errors[g]);
        for (int t = 0; t < std::min(taps, 4); ++t) error += magnitude(columns[t][g]);
        error = floor + 0.25 * error;
        shares[g] = (g < real && samples.at_edge[first + g] ? kEdgeShare : 1.0) / (error * error);
      }
    }
    for (int i = 0; i < size; ++i) {
      Doubles weighted[kBatch];
      EACH(g, kBatch) weighted[g] = columns[i][g] * shares[g];
      for (int j = 0; j <= i; ++j) {
        const auto two = [&](int g) {
          return weighted[g] * columns[j][g] + weighted[g + 1] * columns[j][g + 1];
        };
        sums[i * size + j] += (two(0) + two(2)) + (two(4) + two(6));
      }
    }
  }
  for (int i = 0; i < size; ++i)
    for (int j = 0; j <= i; ++j)
      products[i * size + j] = products[j * size + i] = total(sums[i * size + j]);
}

// The sweep operator: sweeping a tap in or out updates the regression on the swept taps in place.
double solve_greedily(const double* products, int taps, int most_taps, double least_gain,
                      double* weights) {
  const int size = taps + 1;
  double m[kMaxTaps + 1][kMaxTaps + 1];
  bool chosen[kMaxTaps] = {};
  for (int i = 0; i < size; ++i) std::copy_n(products + i * size, size, m[i]);
  auto gain = [&](int t) { return m[t][taps] * m[t][taps] / std::fabs(m[t][t]); };
  auto sweep = [&](int t) {
    const double inverse = 1 / m[t][t], sign = chosen[t] ? -1 : 1;
    for (int i = 0; i < size; ++i) {
      if (i == t) continue;
      const double factor = m[i][t] * inverse;
      for (int j = 0; j < size; ++j) m[i][j] -= factor * m[t][j];
      m[i][t] = sign * factor;
    }
    for (int j = 0; j < size; ++j) m[t][j] *= sign * inverse;
    m[t][t] = -inverse;
    chosen[t] = !chosen[t];
  };
  // Taps often help only together, so all go in first and the least useful come out.
  int count = 0;
  for (int t = 0; t < taps; ++t)
    if (m[t][t] > 1e-12 * products[t * size + t]) sweep(t), ++count;
  for (; count; --count) {
    int weakest = -1;
    for (int t = 0; t < taps; ++t)
      if (chosen[t] && (weakest < 0 || gain(t) < gain(weakest))) weakest = t;
    if (count <= most_taps && gain(weakest) > least_gain * m[taps][taps]) break;
    sweep(weakest);
  }
  for (int t = 0; t < taps; ++t)
    weights[t] = chosen[t] && std::isfinite(m[t][taps]) ? m[t][taps] : 0;
  return m[taps][taps] > 0 ? m[taps][taps] : 0;
}

}  // namespace bpk::BOUNDPACK_ISA
