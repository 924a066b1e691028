// Codes an image's latent grids along a wavefront.
#include <algorithm>

#include "image.hpp"

namespace BOUNDPACK_ISA::image {
namespace {

constexpr int kBits = 15, kSlots = 1 << kBits, kRawShift = kBits - 9;
constexpr int kRing = 8, kReach = 3;  // diagonals and rows that neighbours lie within

struct Distribution {
  int centre, sign;
  const int32_t* ends;
};

// Calls code(y, x, distribution) in the stream's order, and takes the latent that it returns.
template <class Code>
INLINE void walk(const Arm& arm, const int32_t* features, Plane grid, Code code) {
  // Diagonal after diagonal, so that each neighbour of a batch is one run of memory.
  const int pitch = kReach + grid.height + kBatch, contexts = arm.neighbours.size();
  const int feature_count = arm.features(), feature_pitch = (grid.width + 1) / 2;
  std::vector<int32_t> ring(kRing * pitch), fresh(pitch);
  Batch extra{}, hidden[2];
  alignas(32) int32_t outputs[2][kBatch];
  for (int step = 0; step < grid.width + kSlope * (grid.height - 1); ++step) {
    const int top = std::max((step - grid.width + kSlope) / kSlope, 0);
    const int bottom = std::min(step / kSlope + 1, grid.height);
    for (int first = top; first < bottom; first += kBatch) {
      const int count = std::min(kBatch, bottom - first);
      for (int i = 0; features && i < count; ++i) {
        const int y = first + i, x = step - kSlope * y;
        const int32_t* own = features + (int64_t(y / 2) * feature_pitch + x / 2) * feature_count;
        __builtin_prefetch(own + 32);
        for (int f = 0; f < feature_count; ++f) extra.rows[f][i] = own[f];
      }
      const int32_t *inputs[kMostWidth], *now[kMostWidth];
      for (int c = 0; c < contexts; ++c) {
        const auto [up, right] = arm.neighbours[c];
        inputs[c] =
            &ring[((step + right - kSlope * up) & (kRing - 1)) * pitch + kReach + first - up];
      }
      for (int f = 0; f < feature_count; ++f) inputs[contexts + f] = extra.rows[f];
      std::copy_n(inputs, arm.out.inputs, now);
      int turn = 0;
      for (const Layer& layer : arm.hidden) {
        Batch& next = hidden[turn ^= 1];
        apply(
            layer, [&](int c) { return now[c]; },
            [&](int c, int at, Ints sums) {
              store(next.rows[c] + at, saturated(sums + load(now[c] + at), 0));
            });
        for (int c = 0; c < layer.outputs; ++c) now[c] = next.rows[c];
      }
      apply(
          arm.out, [&](int c) { return now[c]; },
          [&](int c, int at, Ints sums) { store(outputs[c] + at, sums); });
      apply(
          arm.bypass, [&](int c) { return inputs[c]; },
          [&](int c, int at, Ints sums) { store(outputs[c] + at, sums + load(outputs[c] + at)); });
      EACH(i, 4) {
        const Ints limit = splat(32 * kMostLatent);
        const Ints mean = min(max((load(outputs[0] + i * kWidth) + 2) >> 2, -limit), limit);
        const Ints scale = min(max((load(outputs[1] + i * kWidth) + 8) >> 4, Ints{}), splat(63));
        store(outputs[0] + i * kWidth, mean + 16);
        store(outputs[1] + i * kWidth, 17 * scale + abs(((mean + 16) & 31) - 16));
      }
      for (int i = 0; i < count; ++i) {
        const int y = first + i, raised = outputs[0][i];
        const Distribution it{raised >> 5, raised & 16 ? 1 : -1,
                              &arm.ends[arm.starts[outputs[1][i]]]};
        fresh[y] = code(y, step - kSlope * y, it) * (1 << kLatentBits);
      }
    }
    // What lies outside the grid is zero. This diagonal's last use reached only a little higher.
    int32_t* diagonal = &ring[(step & (kRing - 1)) * pitch + kReach];
    std::fill(diagonal + std::max(top - kRing, 0), diagonal + top, 0);
    if (top < bottom) std::copy(&fresh[top], &fresh[bottom], diagonal + top);
  }
}

}  // namespace

Lanes::Lanes(const uint16_t* words, const int32_t* counts, int lanes) {
  uint32_t at = 0;
  for (int lane = 0; lane < lanes; at += counts[lane++]) {
    Lane own{0, at, at + counts[lane]};
    for (int i = 0; i < 2 && own.next < own.end; ++i)
      own.state = own.state << 16 | words[own.next++];
    lanes_.push_back(own);
  }
  words_.assign(words, words + at);
}

void Lanes::decode(const Arm& arm, const int32_t* features, Plane grid) {
  std::vector<Lane*> of_row(grid.height);
  for (int y = 0; y < grid.height; ++y) of_row[y] = &lanes_[y % lanes_.size()];
  walk(arm, features, grid, [&](int y, int x, Distribution it) {
    Lane& lane = *of_row[y];
    auto take = [&](uint32_t start, uint32_t end) {
      lane.state = (lane.state >> kBits) * (end - start) + lane.state % kSlots - start;
      if (lane.state < 1 << 16 && lane.next < lane.end)
        lane.state = lane.state << 16 | words_[lane.next++];
    };
    const int slot = lane.state % kSlots;
    int rank = 0, start = 0;
    while (it.ends[rank] <= slot) start = it.ends[rank++];
    take(start, it.ends[rank]);
    int value = it.centre + it.sign * (rank & 1 ? (rank + 1) / 2 : -rank / 2);
    if (it.ends[rank] == kSlots) {
      const int raw = lane.state % kSlots >> kRawShift;
      take(raw << kRawShift, (raw + 1) << kRawShift);
      value = raw - kMostLatent;
    }
    prefetch_for_writing(grid.row(y), x + 32);
    return grid.row(y)[x] = std::clamp(value, -kMostLatent, kMostLatent);
  });
}

void Lanes::finish() const {
  for (const Lane& lane : lanes_)
    if (lane.state || lane.next != lane.end) throw Corrupt("a lane does not end as it should");
}

void Symbols::add(const Arm& arm, const int32_t* features, Plane grid) {
  walk(arm, features, grid, [&](int y, int x, Distribution it) {
    const int value = grid.row(y)[x], distance = (value - it.centre) * it.sign;
    const int wanted = distance > 0 ? 2 * distance - 1 : -2 * distance;
    int rank = 0, start = 0;
    while (rank < wanted && it.ends[rank] < kSlots) start = it.ends[rank++];
    auto& symbols = lanes_[y % lanes_.size()];
    symbols.push_back({uint16_t(start), uint16_t(it.ends[rank] - start)});
    if (it.ends[rank] == kSlots)
      symbols.push_back({uint16_t((value + kMostLatent) << kRawShift), 1 << kRawShift});
    return value;
  });
}

std::vector<uint16_t> Symbols::encode(int32_t* counts) const {
  std::vector<uint16_t> words;
  for (const auto& symbols : lanes_) {
    const size_t first = words.size();
    uint32_t state = 0;
    for (auto symbol = symbols.rbegin(); symbol != symbols.rend(); ++symbol) {
      const uint32_t start = (*symbol)[0], count = (*symbol)[1];
      if (state >> (32 - kBits) >= count) words.push_back(state), state >>= 16;
      state = state / count * kSlots + state % count + start;
    }
    for (; state; state >>= 16) words.push_back(state);
    std::reverse(words.begin() + first, words.end());
    *counts++ = words.size() - first;
  }
  return words;
}

void features(const Layer& layer, const std::vector<Plane>& grids, const std::vector<int>& shifts,
              Plane out) {
  Batch inputs{}, results;
  const int width = out.width / layer.outputs;
  for (int y = 0; y < out.height; ++y)
    for (int first = 0; first < width; first += kBatch) {
      const int count = std::min(kBatch, width - first);
      for (int c = 0; c < layer.inputs; ++c) {
        const int32_t* row = grids[c].row(y >> shifts[c]);
        for (int i = 0; i < count; ++i)
          inputs.rows[c][i] = row[(first + i) >> shifts[c]] * (1 << kLatentBits);
      }
      apply(
          layer, [&](int c) { return inputs.rows[c]; },
          [&](int c, int at, Ints sums) { store(results.rows[c] + at, saturated(sums)); });
      for (int i = 0; i < count; ++i)
        for (int c = 0; c < layer.outputs; ++c)
          out.row(y)[(first + i) * layer.outputs + c] = results.rows[c][i];
    }
}

}  // namespace BOUNDPACK_ISA::image
