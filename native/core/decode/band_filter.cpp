#include "decode/band_filter.hpp"

namespace bpk {
namespace {

constexpr int64_t kLiftReach = 4;

struct LiftStep {
  int parity;
  double factor;
};

// The format's, from the last to the first.
constexpr LiftStep kWaveletSteps[] = {
    {1, 51971 / 32768.0}, {0, 1737 / 32768.0}, {1, -28926 / 32768.0}, {0, -14533 / 32768.0}};
constexpr LiftStep kLinearStep{1, 0.5};

// The places of a halving's input that those from `start` to `stop` depend on.
std::pair<int64_t, int64_t> lifted_span(int64_t start, int64_t stop, const Halving& halving) {
  return {std::max<int64_t>(start - kLiftReach, 0), std::min(stop + kLiftReach, halving.length)};
}

// How many samples of the halving's band lie before a place.
int64_t samples_before(int64_t place, const Halving& halving) {
  return (place + !halving.is_high) / 2;
}

}  // namespace

BandFilter::BandFilter(std::vector<Halving> halvings, bool is_linear, const AxisBlocks& blocks)
    : halvings_(std::move(halvings)),
      is_linear_(is_linear),
      blocks_(blocks),
      start_(blocks.start),
      stop_(blocks.stop) {
  for (const Halving& it : halvings_) {
    const auto [start, stop] = lifted_span(start_, stop_, it);
    start_ = samples_before(start, it), stop_ = samples_before(stop, it);
  }
}

BandFilter::Taps BandFilter::taps_of(int64_t start, int64_t stop) const {
  Taps taps{start, std::vector<double>(size_t(stop - start), 1 / double(stop - start))};
  for (const Halving& halving : halvings_) {
    const auto span = lifted_span(taps.first, taps.first + int64_t(taps.weights.size()), halving);
    const int64_t first = span.first, end = span.second, last = halving.length - 1;
    std::vector<double> places(size_t(end - first));
    std::copy(taps.weights.begin(), taps.weights.end(), &places[size_t(taps.first - first)]);
    const auto spread = [&](const LiftStep& step) {
      for (int64_t at = first + ((first ^ step.parity) & 1); at < end; at += 2)
        for (const int64_t neighbour : {at ? at - 1 : 1, at < last ? at + 1 : last - 1})
          if (first <= neighbour && neighbour < end)
            places[size_t(neighbour - first)] += step.factor * places[size_t(at - first)];
    };
    if (is_linear_)
      spread(kLinearStep);
    else
      std::for_each(std::begin(kWaveletSteps), std::end(kWaveletSteps), spread);
    taps = {samples_before(first, halving), {}};
    for (int64_t at = 2 * taps.first + halving.is_high; at < end; at += 2)
      taps.weights.push_back(places[size_t(at - first)]);
  }
  while (taps.weights.size() > 1 && !taps.weights.back()) taps.weights.pop_back();
  while (taps.weights.size() > 1 && !taps.weights[0])
    taps.weights.erase(taps.weights.begin()), ++taps.first;
  return taps;
}

// Away from the part's ends, the weights recur wherever a block and a sample start together.
std::vector<BandFilter::Output> BandFilter::outputs(std::vector<double>& weights) const {
  const int depth = int(halvings_.size());
  const int64_t period = int64_t(1) << std::max(depth - blocks_.shift, 0);  // in blocks
  const int32_t advance = 1 << std::max(blocks_.shift - depth, 0);          // in samples
  const int64_t margin = (kLiftReach + 1) << depth;
  const int64_t length = halvings_[0].length, size = int64_t(1) << blocks_.shift;
  std::vector<Output> found(size_t(blocks_.count()));
  for (int64_t block = 0, count = blocks_.count(), inner = 0; block < count; ++block) {
    const int64_t start = blocks_.edge(block), stop = blocks_.edge(block + 1);
    inner = start >= margin && stop + margin <= length && stop - start == size ? inner + 1 : 0;
    Output& output = found[size_t(block)];
    if (inner > period) {
      output = found[size_t(block - period)], output.first += advance;
      continue;
    }
    const Taps taps = taps_of(start, stop);
    output = {int32_t(taps.first - start_), int32_t(taps.weights.size()), int32_t(weights.size())};
    weights.insert(weights.end(), taps.weights.begin(), taps.weights.end());
  }
  return found;
}

template <class Sample>
Array<double> BandFilter::apply(Cells<const Sample> samples, int axis, Workers& workers) const {
  std::vector<double> all_weights;
  const std::vector<Output> all = outputs(all_weights);
  Index shape = samples.shape;
  shape[axis] = int64_t(all.size());
  const auto result = Array<double>::empty(shape);
  const auto filter = [&](const Box& piece) {
    const int64_t first = piece.start[kX], stop = piece.stop[kX];
    each_row(piece.shape(), [&](int64_t b, int64_t z, int64_t y) {
      Index at{piece.start[kBatch] + b, piece.start[kZ] + z, piece.start[kY] + y, 0};
      double* __restrict to = result.row(at[kBatch], at[kZ], at[kY]);
      if (axis == kX) {
        const Sample* const row = samples.row(at[kBatch], at[kZ], at[kY]);
        for (int64_t x = first; x < stop; ++x) {
          const Output& it = all[size_t(x)];
          const double* const weights = &all_weights[size_t(it.place)];
          double sum = 0;
          for (int32_t tap = 0; tap < it.count; ++tap) sum += weights[tap] * row[it.first + tap];
          to[x] = sum;
        }
        return;
      }
      const Output& it = all[size_t(at[axis])];
      std::fill(to + first, to + stop, 0);
      for (int32_t tap = 0; tap < it.count; ++tap) {
        at[axis] = it.first + tap;
        const Sample* __restrict row = samples.row(at[kBatch], at[kZ], at[kY]);
        const double weight = all_weights[size_t(it.place + tap)];
        for (int64_t x = first; x < stop; ++x) to[x] += weight * row[x];
      }
    });
  };
  workers.each(split(whole(shape), {1, 1, 1, 1}, kTaskCells / 4), filter);
  return result;
}

template Array<double> BandFilter::apply(Cells<const int32_t>, int, Workers&) const;
template Array<double> BandFilter::apply(Cells<const double>, int, Workers&) const;

}  // namespace bpk
