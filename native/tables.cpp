// Turns a context's amplitudes into rANS frequencies. docs/format.md defines the rule.
#include "kernels.hpp"

namespace BOUNDPACK_ISA {
namespace {

constexpr int64_t kFullAmplitude = 1 << 12;
constexpr int kSlots = 1 << kProbabilityBits;

int end_slot(int end) { return end == kEntries ? kSlots : first_slot(end); }

// Calls visit(symbol, first entry, end entry) for each symbol present, the rarest first.
template <class Visit>
void share_out(const int64_t* amplitudes, Visit visit) {
  uint64_t sum = 0, keys[kSymbols];
  for (int symbol = 0; symbol < kSymbols; ++symbol) sum += amplitudes[symbol] * amplitudes[symbol];
  uint64_t total = 0, so_far = 0;
  int count = 0;
  for (int symbol = kSymbols - 1; symbol >= 0; --symbol) {
    const uint64_t weight = amplitudes[symbol] * amplitudes[symbol];
    const bool needed = symbol == 0 || symbol >= 2 * kEscape - 1;
    if (!needed && weight << 16 <= sum) continue;
    total += weight;
    // The weights nearly always rise in this order, which makes insertion the fastest sort.
    const uint64_t key = weight << 6 | (63 - symbol);
    int place = count++;
    for (; place && keys[place - 1] > key; --place) keys[place] = keys[place - 1];
    keys[place] = key;
  }
  for (int i = 0, first = 0; i < count; ++i) {
    so_far += keys[i] >> 6;
    const int slot = int(((so_far << kProbabilityBits) + total / 2) / std::max<uint64_t>(total, 1));
    const int nearest = entry_of(slot + (1 << entry_of(slot) / 32 >> 1));
    const int last = kEntries - (count - 1 - i);
    const int end = i == count - 1 ? kEntries : std::min(std::max(nearest, first + 1), last);
    visit(63 - int(keys[i] & 63), first, end);
    first = end;
  }
}

// Calls visit(context, amplitudes) for the contexts that can occur.
template <class Visit>
void each_context(const TableChanges& tables, Visit visit) {
  const int64_t *resolution = tables.resolutions, *change = tables.changes;
  for (int context = 0; context < kContexts; ++context) {
    int64_t amplitudes[kSymbols];
    std::copy_n(tables.built_in + context * kSymbols, kSymbols, amplitudes);
    const int64_t count = tables.counts[context],
                  unit = count ? kFullAmplitude >> *resolution++ : 0;
    for (int symbol = 0; symbol < count; ++symbol)
      amplitudes[symbol] =
          std::clamp<int64_t>(amplitudes[symbol] + *change++ * unit, 0, 2 * kFullAmplitude);
    if (context < 4 * kFractionLevels || context % 4 == 0) visit(context, amplitudes);
  }
}

}  // namespace

void build_entries(const TableChanges& tables, int32_t* entries) {
  std::fill_n(entries + kIdleContext * kEntryStride, kEntryStride, 0);
  each_context(tables, [&](int context, const int64_t* amplitudes) {
    share_out(amplitudes, [&](int symbol, int first, int end) {
      const int token = symbol % 2 ? (symbol + 1) / 2 : -symbol / 2;
      const bool has_bits = std::abs(token) > (context < kShiftedContext ? kDirect : 0);
      const int rest = kSlots - (end_slot(end) - first_slot(first));
      std::fill_n(entries + context * kEntryStride + first, end - first + (end == kEntries),
                  token * (1 << 26) | has_bits * kHasBits | first << 15 | rest);
    });
  });
}

void build_codes(const TableChanges& tables, int32_t* codes) {
  std::fill_n(codes, kContexts * kSymbolStride, 0);
  std::fill_n(codes + kIdleContext * kSymbolStride, kSymbolStride, kIdleCode);
  each_context(tables, [&](int context, const int64_t* amplitudes) {
    share_out(amplitudes, [&](int symbol, int first, int end) {
      codes[context * kSymbolStride + symbol] =
          first_slot(first) << 16 | (end_slot(end) - first_slot(first));
    });
  });
}

}  // namespace BOUNDPACK_ISA
