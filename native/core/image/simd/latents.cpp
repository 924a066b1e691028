// Codes an image's latent grids along a wavefront.
#include <algorithm>

#include "layers.hpp"

namespace bpk::BOUNDPACK_ISA::image {
namespace {

constexpr int kRawShift = kBits - 9;
constexpr int kRing = 8, kReach = 3;  // diagonals and rows that neighbours lie within

using Lane = Lanes::Lane;

struct Distribution {
  int raised;  // the mean in 32nds, and a half
  const int32_t* ends;
  int centre() const { return raised >> 5; }
  int sign() const { return raised & 16 ? 1 : -1; }
};

// Gives each cell's raised mean, and its row of the tables.
void predict(const Model& model, const Batch& inputs, int16_t* means, int16_t* tables) {
  Batch hidden[2];
  const Batch* now = &inputs;
  for (const Layer& layer : model.layers[kArm]) {
    Batch& next = hidden[now == hidden];
    apply_in_twos(layer, *now, [&](size_t pair, int run, Widened first, Widened second) {
      next.pairs[pair][run] = paired(saturated(first + now->half(pair, false, run), 0),
                                     saturated(second + now->half(pair, true, run), 0));
    });
    now = &next;
  }
  Widened bypassed[kRuns][2]{};
  apply_in_twos(model.only(kArmBypass), inputs, [&](int, int run, Widened mean, Widened scale) {
    bypassed[run][0] = mean, bypassed[run][1] = scale;
  });
  apply_in_twos(model.only(kArmOut), *now, [&](int, int run, Widened mean, Widened scale) {
    // Both limits lie within 16 bits, so saturating first changes nothing.
    auto within = [](Widened it, int least, int most) {
      return min(max(narrowed(it), shorts(least)), shorts(most));
    };
    constexpr int kLimit = 128 * kMaxLatent;
    const Shorts raised = ((within(mean + bypassed[run][0], -kLimit, kLimit) + 2) >> 2) + 16;
    const Shorts row = (within(scale + bypassed[run][1], 0, 16 * 63) + 8) >> 4;
    store(means + run * kShorts, raised);
    store(tables + run * kShorts, 17 * row + abs<Shorts>((raised & 31) - 16));
  });
}

// Apart from the walk, so that it has the registers to itself.
template <class Code>
NOINLINE void code_diagonal(const LaplaceTables& laplace, Plane grid, int step, int top, int bottom,
                            const int16_t* means, const int16_t* tables, int16_t* diagonal,
                            Code code) {
  const int32_t *const starts = laplace.starts.data(), *const ends = laplace.ends.data();
  const int64_t down = grid.width - kSlope;
  for (int64_t y = top, at = top * down + step; y < bottom; ++y, at += down)
    diagonal[y] = code(y, grid.cells[at], Distribution{means[y], ends + starts[tables[y]]}) *
                  (1 << kLatentBits);
}

// Calls code(y, cell, distribution) in the stream's order, and takes the latent that it returns.
template <class Code>
INLINE void walk(const Model& model, const int16_t* features, Plane grid, Code code) {
  // Diagonal after diagonal, so that each neighbour of a batch is one run of memory.
  const int pitch = kReach + grid.height + kBatch, contexts = model.architecture.contexts;
  const LaplaceTables& laplace = laplace_tables();
  const int feature_count = model.architecture.features, half_width = (grid.width + 1) / 2;
  std::vector<int16_t> cells((kRing + feature_count + 2) * pitch);
  int16_t *const ring = cells.data(), *const extra = ring + kRing * pitch;
  int16_t *const means = extra + feature_count * pitch, *const tables = means + pitch;
  for (int step = 0; step < grid.width + kSlope * (grid.height - 1); ++step) {
    const int top = std::max((step - grid.width + kSlope) / kSlope, 0);
    const int bottom = std::min(step / kSlope + 1, grid.height);
    // An odd diagonal lies under the same cells of the coarser level as the one before it.
    static_assert(kSlope == 2);
    for (int f = 0; features && step % 2 == 0 && f < feature_count; ++f) {
      const int64_t down = int64_t(feature_count) * half_width - 2;
      const int16_t* from = features + f * half_width + step / 2;
      int16_t* to = extra + f * pitch;
      int64_t y = top, at = top / 2 * down;
      if (y % 2 && y < bottom) to[y++] = from[at - 1], at += down;
      for (; y + 1 < bottom; y += 2, at += down) {
        const uint32_t both = load<uint32_t>(from + at - 1);
        store(to + y, both << 16 | both >> 16);
      }
      if (y < bottom) to[y] = from[at];
    }
    const int16_t* inputs[kMaxWidth];
    for (int c = 0; c < contexts; ++c) {
      const auto [up, right] = kNeighbours[c];
      inputs[c] = ring + ((step + right - kSlope * up) & (kRing - 1)) * pitch + kReach - up;
    }
    for (int f = 0; f < feature_count; ++f) inputs[contexts + f] = extra + f * pitch;
    for (int first = top; first < bottom; first += kBatch) {
      Batch batch;
      batch.fill(contexts + feature_count, [&](int c) { return inputs[c] + first; });
      predict(model, batch, means + first, tables + first);
    }
    // What lies outside the grid is zero. This diagonal's last use reached only a little higher.
    int16_t* diagonal = ring + (step & (kRing - 1)) * pitch + kReach;
    std::fill(diagonal + std::max(top - kRing, 0), diagonal + top, 0);
    code_diagonal(laplace, grid, step, top, bottom, means, tables, diagonal, code);
  }
}

INLINE void take(const Lanes& coder, Lane& lane, uint32_t start, uint32_t end) {
  uint32_t state = (lane.state >> kBits) * (end - start) + lane.state % kSlots - start;
  if (__builtin_expect(state < 1 << 16, 0) && lane.next < lane.end)
    state = state << 16 | coder.words[lane.next++];
  lane.state = state;
}

}  // namespace

void decode_latents(Lanes& coder, const Model& model, const int16_t* features, Plane grid) {
  std::vector<Lane*> lanes(grid.height);
  for (int y = 0; y < grid.height; ++y) lanes[y] = &coder.lanes[y % coder.lanes.size()];
  walk(model, features, grid,
       [&coder, of_row = lanes.data()](int64_t y, int16_t& cell, Distribution it) {
         Lane& lane = *of_row[y];
         const int slot = lane.state % kSlots;
         if (__builtin_expect(slot < it.ends[0], 1)) {
           take(coder, lane, 0, it.ends[0]);
           return cell = it.centre();
         }
         int rank = 1;
         while (it.ends[rank] <= slot) ++rank;
         take(coder, lane, it.ends[rank - 1], it.ends[rank]);
         int value = it.centre() + it.sign() * (rank & 1 ? (rank + 1) / 2 : -rank / 2);
         if (it.ends[rank] == kSlots) {
           const int raw = lane.state % kSlots >> kRawShift;
           take(coder, lane, raw << kRawShift, (raw + 1) << kRawShift);
           value = raw - kMaxLatent;
         }
         return cell = std::clamp(value, -kMaxLatent, kMaxLatent);
       });
}

void add_symbols(Symbols& coder, const Model& model, const int16_t* features, Plane grid) {
  walk(model, features, grid, [&](int y, int value, Distribution it) {
    const int distance = (value - it.centre()) * it.sign();
    const int wanted = distance > 0 ? 2 * distance - 1 : -2 * distance;
    int rank = 0, start = 0;
    while (rank < wanted && it.ends[rank] < kSlots) start = it.ends[rank++];
    auto& symbols = coder.lanes[y % coder.lanes.size()];
    symbols.push_back({uint16_t(start), uint16_t(it.ends[rank] - start)});
    if (it.ends[rank] == kSlots)
      symbols.push_back({uint16_t((value + kMaxLatent) << kRawShift), 1 << kRawShift});
    return value;
  });
}

void features(const Layer& layer, const Plane* grids, int level, Plane out) {
  const int width = out.width / layer.outputs, pitch = width + kBatch;
  std::vector<int16_t> spread(layer.inputs * pitch);
  for (int y = 0; y < out.height; ++y) {
    for (int c = 0; c < layer.inputs; ++c) {
      const int shift = kGridLevels[c] - level - 1;
      if (y % (1 << shift)) continue;  // the row is still there
      const int16_t* from = grids[c].row(y >> shift);
      int16_t* __restrict to = &spread[c * pitch];
      if (shift)
        for (int x = 0; x < width; ++x) to[x] = from[x >> shift] * (1 << kLatentBits);
      else
        for (int x = 0; x < width; ++x) to[x] = from[x] * (1 << kLatentBits);
    }
    for (int first = 0; first < width; first += kBatch) {
      Batch batch;
      batch.fill(layer.inputs, [&](int c) { return &spread[c * pitch + first]; });
      apply(layer, batch, [&](int c, int run, Widened sums) {
        const int x = first + run * kShorts;
        if (x < width) store_at_most(out.row(y) + c * width + x, saturated(sums), width - x);
      });
    }
  }
}

}  // namespace bpk::BOUNDPACK_ISA::image
