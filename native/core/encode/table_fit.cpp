#include "encode/table_fit.hpp"

#include <cmath>
#include <numeric>

#include "encode/arithmetic.hpp"

namespace bpk {
namespace {

constexpr int kFull = 1 << kAmplitudeBits;
constexpr double kFaintest = kFull / 256;  // a symbol with less amplitude is left out of its table
constexpr double kEscapeBits = 22;         // roughly what such a symbol then costs
constexpr double kContextBits = 10;        // to say that a context has changes
constexpr double kLog2E = 1.4426950408889634;

int64_t total_of(const Numbers& histogram, int context) {
  const int64_t* counts = &histogram[context * kSymbolStride];
  return std::accumulate(counts, counts + kSymbolStride, int64_t(0));
}

struct Change {
  int64_t amount;
  double gain;  // in bits, over not listing it
};

Change best_change(double count, double total, double base, double unit, double weight) {
  // A Poisson likelihood, so that each symbol can be judged alone; and the change itself.
  const auto bits = [&](double change) {
    const double amplitude = base + change * unit, share = amplitude / kFull;
    const double surprise = count && amplitude > kFaintest ? -2 * rough_log2(share) : 0;
    const double data = amplitude > kFaintest ? count * surprise + total * kLog2E * share * share
                                              : count * kEscapeBits;
    return data * weight + 2 * bit_length(uint64_t(std::abs(change))) + 1;
  };
  if (!count && base <= kFaintest) return {0, -1};  // as most symbols are
  const double below = std::floor((std::sqrt(count / total) * kFull - base) / unit);
  const double unchanged = bits(0);
  double best = 0, least = unchanged;
  for (double change : {below, below + 1})
    if (const double cost = change ? bits(change) : unchanged; cost < least)
      best = change, least = cost;
  return {int64_t(best), unchanged - 1 - least};
}

}  // namespace

Tables fit_tables(const Numbers& histogram, int64_t weight) {
  std::vector<int> used;
  int symbols = 0;
  for (int context = 0; context < kContexts; ++context) {
    if (total_of(histogram, context) * weight < 16) continue;
    used.push_back(context);
    // Changes far beyond the last symbol seen would save next to nothing.
    for (int symbol = 0; symbol < kSymbols; ++symbol)
      if (histogram[context * kSymbolStride + symbol]) symbols = std::max(symbols, symbol + 9);
  }
  symbols = std::min(symbols, kSymbols);

  Tables tables;
  for (int context : used) {
    const int64_t* counts = &histogram[context * kSymbolStride];
    const int64_t* amplitudes = built_in_amplitudes() + context * kSymbols;
    const double total = double(total_of(histogram, context));
    // The root of a count is known to about one half, so a finer step would describe noise.
    const int resolution =
        std::clamp(bit_length(uint64_t(std::sqrt(total * 0.25))), 1, kMaxResolution);
    int64_t changes[kSymbols], &listed = tables.counts[context];
    double gain = 0, most = kContextBits;
    for (int symbol = 0; symbol < symbols; ++symbol) {
      const Change change = best_change(double(counts[symbol]), total, double(amplitudes[symbol]),
                                        kFull >> resolution, double(weight));
      changes[symbol] = change.amount, gain += change.gain;
      if (gain > most) most = gain, listed = symbol + 1;
    }
    if (listed) tables.resolutions.push_back(resolution);
    tables.changes.insert(tables.changes.end(), changes, changes + listed);
  }
  return tables;
}

Entropy entropy_of(const Numbers& histogram) {
  const auto term = [](int64_t count) { return double(count) * rough_log2(double(count)); };
  double totals = 0, counts = 0;
  int kinds = 0;
  for (int context = 0; context < kContexts; ++context)
    if (const int64_t total = total_of(histogram, context)) totals += term(total);
  for (int64_t count : histogram)
    if (count) counts += term(count), ++kinds;
  return {totals - counts, kinds};
}

}  // namespace bpk
