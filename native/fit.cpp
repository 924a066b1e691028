// The loops behind fitting a predictor. Every sum has a fixed order, so all builds agree.
#include <cmath>

#include "kernels.hpp"
#include "lanes.hpp"

namespace BOUNDPACK_ISA {
namespace {

constexpr int kGroup = 4;
typedef int32_t GroupInts __attribute__((vector_size(4 * kGroup)));

INLINE Doubles magnitude(Doubles a) { return a < 0 ? -a : a; }

// Differences for cells near a block's border or a hole, where the anchor stands in.
void sample_carefully(const Band& band, Cells<const int32_t> values, Cells<const uint8_t> holes,
                      const Index& at, const Index& inner, const Index& extent, GroupInts* differences) {
  const size_t taps = band.taps.size();
  const int32_t* row = values.row(at[0], at[1], at[2]) + at[3];
  const uint8_t* hole = holes ? holes.row(at[0], at[1], at[2]) + at[3] : nullptr;
  for (int i = 0; i < kGroup && inner[3] + i < extent[3]; ++i) {
    auto neighbour = [&](int dz, int dy, int dx, int32_t otherwise) {
      const int64_t z = inner[1] + dz, y = inner[2] + dy, x = inner[3] + i + dx;
      if (z < 0 || y < 0 || y >= extent[2] || x < 0 || x >= extent[3]) return otherwise;
      if (hole && hole[dz * holes.stride[1] + dy * holes.stride[2] + i + dx]) return otherwise;
      return row[dz * values.stride[1] + dy * values.stride[2] + i + dx];
    };
    if (hole && hole[i]) continue;
    const int32_t anchor = band.anchored ? neighbour(0, 0, -1, neighbour(0, -1, 0, neighbour(-1, 0, 0, row[i]))) : 0;
    for (size_t t = 0; t < taps; ++t)
      differences[t][i] = neighbour(band.taps[t].dz, band.taps[t].dy, band.taps[t].dx, anchor) - anchor;
    differences[taps][i] = row[i] - anchor;
  }
}

}  // namespace

Samples sample_cells(const Band& band, Cells<const int32_t> values, Cells<const uint8_t> holes,
                     int64_t wanted) {
  const int taps = int(band.taps.size());
  Samples samples{taps, {}};
  samples.groups.reserve((wanted + kGroup) * (taps + 1));
  Index before{}, after{0, 0, 0, kGroup - 1};
  for (const Tap& tap : band.taps) {
    const Index reach{0, tap.dz, tap.dy, tap.dx};
    for (int axis = 1; axis < 4; ++axis) {
      before[axis] = std::max(before[axis], -reach[axis]);
      after[axis] = std::max(after[axis], reach[axis] + (axis == 3 ? kGroup - 1 : 0));
    }
  }
  const Tiling groups(values.shape, {1, 1, 1, kGroup});
  // Flat cells say nothing about the weights, so sparse bands get more tries.
  const int64_t count = groups.size(), tries = std::min(count, wanted);
  for (int64_t turn = 0; turn < tries && samples.cells() < wanted; ++turn) {
    const uint32_t golden = uint32_t(turn + 1) * 0x9e3779b9u;
    const Index at = groups.origin(count * kGroup <= wanted ? turn : int64_t(uint64_t(golden) * count >> 32));
    Index inner, origin;
    for (int axis = 0; axis < 4; ++axis)
      origin[axis] = at[axis] - (inner[axis] = uint32_t(at[axis]) % uint32_t(band.blocks.tile[axis]));
    const Index extent = band.blocks.extent(origin);
    bool plain = true;
    for (int axis = 1; axis < 4; ++axis)
      plain &= inner[axis] >= before[axis] && inner[axis] + after[axis] < extent[axis];
    if (plain && holes) {
      const uint8_t* hole = holes.row(at[0], at[1], at[2]) + at[3];
      uint32_t found = load<uint32_t>(hole - 1) | load<uint32_t>(hole);
      for (const Tap& tap : band.taps)
        found |= load<uint32_t>(hole + tap.dz * holes.stride[1] + tap.dy * holes.stride[2] + tap.dx);
      plain = !found;
    }

    GroupInts differences[kMostTaps + 1], active{};
    if (plain) {
      const int32_t* row = values.row(at[0], at[1], at[2]) + at[3];
      const GroupInts anchor = band.anchored ? load<GroupInts>(row - 1) : GroupInts{};
      for (int t = 0; t < taps; ++t) {
        const Tap& tap = band.taps[t];
        differences[t] = load<GroupInts>(row + tap.dz * values.stride[1] + tap.dy * values.stride[2] + tap.dx) - anchor;
      }
      differences[taps] = load<GroupInts>(row) - anchor;
    } else {
      std::fill_n(differences, taps + 1, GroupInts{});
      sample_carefully(band, values, holes, at, inner, extent, differences);
    }
    samples.visited += kGroup;
    for (int t = 0; t < taps; ++t) active |= differences[t];
    if (!(active[0] | active[1] | active[2] | active[3])) continue;
    samples.groups.resize(samples.groups.size() + kGroup * (taps + 1));
    double* group = &*samples.groups.end() - kGroup * (taps + 1);
    for (int t = 0; t <= taps; ++t) store(group + kGroup * t, __builtin_convertvector(differences[t], Doubles));
  }
  return samples;
}

void weighted_products(const Samples& samples, const double* weights, double floor, double* products) {
  constexpr int kBatch = 8;  // groups whose products are summed before memory is touched
  const int taps = samples.taps, size = taps + 1;
  const int64_t groups = samples.cells() / kGroup;
  Doubles sums[(kMostTaps + 1) * (kMostTaps + 1)];
  std::fill_n(sums, size * size, Doubles{});
  for (int64_t first = 0; first < groups; first += kBatch) {
    Doubles columns[kMostTaps + 1][kBatch], shares[kBatch];
    for (int g = 0; g < kBatch; ++g) {
      const bool real = first + g < groups;
      for (int t = 0; t < size; ++t)
        columns[t][g] = real ? load<Doubles>(&samples.groups[((first + g) * size + t) * kGroup]) : Doubles{};
      Doubles error = columns[taps][g];
      if (weights) {
        for (int t = 0; t < taps; ++t) error -= weights[t] * columns[t][g];
        shares[g] = 1.0 / (floor + magnitude(error));
      } else {
        error = magnitude(error);
        for (int t = 0; t < std::min(taps, 4); ++t) error += magnitude(columns[t][g]);
        error = floor + 0.25 * error;
        shares[g] = 1.0 / (error * error);
      }
    }
    for (int i = 0; i < size; ++i) {
      Doubles weighted[kBatch];
      for (int g = 0; g < kBatch; ++g) weighted[g] = columns[i][g] * shares[g];
      for (int j = 0; j <= i; ++j) {
        Doubles sum = sums[i * size + j];
        for (int g = 0; g < kBatch; ++g) sum += weighted[g] * columns[j][g];
        sums[i * size + j] = sum;
      }
    }
  }
  for (int i = 0; i < size; ++i)
    for (int j = 0; j <= i; ++j) products[i * size + j] = products[j * size + i] = total(sums[i * size + j]);
}

// The sweep operator: sweeping a tap in or out updates the regression on the swept taps in place.
double solve_greedily(const double* products, int taps, int most_taps, double least_gain, double* weights) {
  const int size = taps + 1;
  double m[kMostTaps + 1][kMostTaps + 1];
  bool chosen[kMostTaps] = {};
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
  for (int t = 0; t < taps; ++t) weights[t] = chosen[t] && std::isfinite(m[t][taps]) ? m[t][taps] : 0;
  return m[taps][taps] > 0 ? m[taps][taps] : 0;
}

}  // namespace BOUNDPACK_ISA
