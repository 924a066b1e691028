// Every build takes the same IEEE steps in the same order, so training gives the same weights.
#include "train.hpp"
#include "base/workers.hpp"

#include <numeric>

#include "base/cells.hpp"
#include "kernels/simd/lanes.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

typedef float Reals __attribute__((vector_size(32)));
typedef int32_t Wholes __attribute__((vector_size(32)));
typedef int16_t Halves __attribute__((vector_size(16)));
constexpr int kCount = 8, kVectors = kExamplesAtOnce / kCount;
constexpr float kUnit = 1.0f / 256, kMaxActivation = 8, kMaxOctaves = 8;
constexpr float kLn2 = 0.69314718f;
constexpr float kMinChance = 1.0f / (1 << 24);  // about what an escape costs

struct Row {
  Reals at[kVectors];
};

INLINE Reals within(Reals x, float low, float high) {
  return min(max(x, Reals{} + low), Reals{} + high);
}

INLINE Reals power_of_two(Reals x) {
  const Wholes whole = __builtin_convertvector(x + 127.5f, Wholes);
  const Reals f = x - (__builtin_convertvector(whole, Reals) - 127.0f);
  return Reals(whole << 23) *
         (1.0f + f * (0.69314718f +
                      f * (0.24022235f + f * (0.05550327f + f * (0.00967077f + f * 0.00134004f)))));
}

INLINE Reals logarithm(Reals x) {
  const Wholes octave = (Wholes(x) - 0x3f3504f3) >> 23;
  const Reals m = Reals(Wholes(x) - (octave << 23)), t = (m - 1.0f) / (m + 1.0f), u = t * t;
  return __builtin_convertvector(octave, Reals) +
         t * (2.88539008f + u * (0.96179669f + u * (0.57707802f + u * 0.41219858f)));
}

INLINE Reals sigmoid(Reals x) { return 1.0f / (1.0f + power_of_two(within(-x, -30, 30))); }

// A component's share of an interval, and that share's slopes.
struct Component {
  Reals chance, by_mean, by_sharpness;

  INLINE Component(Reals start, Reals end, Reals mean, Reals octaves) {
    const Reals bounded = within(octaves, -kMaxOctaves, kMaxOctaves);
    const Reals sharpness = power_of_two(bounded);
    // The left tail is the one that floats resolve.
    const Reals side = start + end > mean + mean ? Reals{} - 1.0f : Reals{} + 1.0f;
    const Reals a = within((start - mean) * sharpness, -40, 40), below = sigmoid(a * side);
    const Reals b = within((end - mean) * sharpness, -40, 40), above = sigmoid(b * side);
    const Reals at_start = below * (1.0f - below) * kLn2, at_end = above * (1.0f - above) * kLn2;
    chance = (above - below) * side;
    by_mean = (at_start - at_end) * sharpness;
    by_sharpness = (at_end * b - at_start * a) * kLn2;
    // Beyond its limit, an output is only drawn back.
    by_sharpness = (octaves - bounded) * by_sharpness > 0 ? Reals{} : by_sharpness;
  }
};

// Returns the bits, and leaves their slopes.
INLINE Reals mixture_bits(const Row* outputs, const float* targets, Row* slopes) {
  Reals bits{};
  for (int v = 0; v < kVectors; ++v) {
    auto target = [&](int row) { return load<Reals>(targets + (row * kVectors + v) * kCount); };
    const Component first(target(0), target(1), outputs[0].at[v], outputs[1].at[v]);
    const Component second(target(0), target(1), outputs[2].at[v], outputs[3].at[v]);
    const Reals share = sigmoid(outputs[4].at[v]), rest = 1.0f - share;
    const Reals chance = share * first.chance + rest * second.chance + kMinChance;
    const Reals slope = target(2) / (chance * -kLn2);
    bits -= logarithm(chance) * target(2);
    slopes[0].at[v] = slope * share * first.by_mean;
    slopes[1].at[v] = slope * share * first.by_sharpness;
    slopes[2].at[v] = slope * rest * second.by_mean;
    slopes[3].at[v] = slope * rest * second.by_sharpness;
    slopes[4].at[v] = slope * (first.chance - second.chance) * share * rest * kLn2;
  }
  return bits;
}

INLINE Row weighted_sum(float start, const Row* rows, int count, const float* weights, int stride) {
  Row sum;
  EACH(v, kVectors) sum.at[v] = Reals{} + start;
  for (int i = 0; i < count; ++i)
    EACH(v, kVectors) sum.at[v] += rows[i].at[v] * weights[i * stride];
  return sum;
}

INLINE Reals pairwise_sum(const Row& row) {
  const Reals* a = row.at;
  return ((a[0] + a[1]) + (a[2] + a[3])) + ((a[4] + a[5]) + (a[6] + a[7]));
}

double sum_lanes(Reals lanes) {
  double sum = 0;
  for (int lane = 0; lane < kCount; ++lane) sum += lanes[lane];
  return sum;
}

// Adds one unit's gradient, lane by lane.
INLINE void add_gradient(const Row slope, const Row* inputs, int count, Reals* sums) {
  sums[0] += pairwise_sum(slope);
  for (int i = 0; i < count; ++i) {
    Row products;
    EACH(v, kVectors) products.at[v] = slope.at[v] * inputs[i].at[v];
    sums[1 + i] += pairwise_sum(products);
  }
}

}  // namespace

double network_bits(const std::vector<int>& widths, const float* parameters, Examples examples,
                    float* gradient) {
  const DefaultRounding rounding;
  const int layers = int(widths.size()) - 1,
            units = std::accumulate(widths.begin(), widths.end(), 0);
  const int size = parameter_count(widths);
  Scratch row_memory, sum_memory;
  Row *const values = row_memory.reserve<Row>(2 * units), *const slopes = values + units;
  Reals* const sums = sum_memory.zeros<Reals>(size);
  double bits = 0;
  for (const int64_t* group = examples.groups; group != examples.groups + examples.count; ++group) {
    const int16_t* features = examples.features + *group * widths[0] * kExamplesAtOnce;
    for (int i = 0; i < widths[0]; ++i)
      EACH(v, kVectors) {
        const Wholes wide =
            __builtin_convertvector(load<Halves>(features + (i * kVectors + v) * kCount), Wholes);
        values[i].at[v] = __builtin_convertvector(wide, Reals) * kUnit;
      }
    int first = 0, at = 0;  // a layer's first input, and its first parameter
    for (int layer = 0; layer < layers; first += widths[layer++])
      for (int unit = 0, count = widths[layer]; unit < widths[layer + 1]; ++unit, at += count + 1) {
        Row sum = weighted_sum(parameters[at], values + first, count, parameters + at + 1, 1);
        if (layer < layers - 1)
          EACH(v, kVectors) sum.at[v] = within(sum.at[v], 0, kMaxActivation);
        values[first + count + unit] = sum;
      }
    const float* targets = examples.targets + *group * 3 * kExamplesAtOnce;
    bits += sum_lanes(mixture_bits(values + first, targets, slopes + first));
    for (int layer = layers - 1; gradient && layer >= 0; --layer) {
      const int count = widths[layer], outputs = widths[layer + 1];
      first -= count, at -= (count + 1) * outputs;
      const Row* later = slopes + first + count;
      for (int unit = 0; unit < outputs; ++unit)
        add_gradient(later[unit], values + first, count, sums + at + unit * (count + 1));
      for (int i = 0; layer && i < count; ++i) {
        const Row sum = weighted_sum(0, later, outputs, parameters + at + 1 + i, count + 1);
        EACH(v, kVectors) {
          const Reals value = values[first + i].at[v];
          slopes[first + i].at[v] = (value > 0) & (value < kMaxActivation) ? sum.at[v] : Reals{};
        }
      }
    }
  }
  for (int i = 0; gradient && i < size; ++i) gradient[i] = float(sum_lanes(sums[i]));
  return bits;
}

}  // namespace bpk::BOUNDPACK_ISA
