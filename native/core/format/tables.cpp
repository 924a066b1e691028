// Turns a context's amplitudes into rANS frequencies. docs/format.md defines the rule.
#include "format/tables.hpp"

#include <cmath>
#include <numeric>

namespace bpk {
namespace {

constexpr int64_t kFullAmplitude = 1 << kAmplitudeBits;
constexpr int kSlots = 1 << kProbabilityBits;

// For each level of scale, the half-width of the built-in distribution, in sixteenths.
constexpr int64_t kWidths[] = {4,  6,  6,  7,  7,  8,  9,   10,  12,  15,
                               19, 25, 35, 48, 68, 98, 140, 198, 136, 192};

int64_t whole_root(int64_t number) {
  int64_t root = int64_t(std::sqrt(double(number)));
  while (root * root > number) --root;
  while ((root + 1) * (root + 1) <= number) ++root;
  return root;
}

void fill_built_in(int context, int64_t* amplitudes) {
  const int level = context / 4;
  const bool shifted = context >= kShiftedContext;
  const int64_t spread = kWidths[level] * kWidths[level];
  int64_t squares = 0;
  for (int symbol = 0; symbol < kSymbols; ++symbol) {
    const int size = (symbol + 1) / 2, sign = !size ? 0 : symbol % 2 ? 1 : -1;
    const int bits = size > kDirect ? (size - 1) / 2 - 5 : 0;
    const int64_t first = size > kDirect ? (((size - 1) % 2 + 2) << bits) + 1 : size;
    const int64_t offset = shifted ? 8 * sign : level < kFractionLevels ? 2 * (context % 4) + 1 : 4;
    const int64_t distance = sign * (16 * first + 8 * ((1 << bits) - 1)) - offset;
    const int64_t share = (spread << 16) / (spread + distance * distance);
    amplitudes[symbol] = share * (shifted && !size ? 128 : whole_root(int64_t(1) << (16 + bits)));
    squares += amplitudes[symbol] * amplitudes[symbol];
  }
  const int64_t norm = whole_root(squares);
  for (int symbol = 0; symbol < kSymbols; ++symbol)
    amplitudes[symbol] = (amplitudes[symbol] << kAmplitudeBits) / norm;
}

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

// Calls visit(context, amplitudes) for the contexts that can occur: all, or those with changes.
template <class Visit>
void each_context(const Tables& tables, bool all, Visit visit) {
  const int64_t *resolution = tables.resolutions.data(), *change = tables.changes.data();
  for (int context = 0; context < kContexts; ++context) {
    if (!all && !tables.counts[context]) continue;
    int64_t amplitudes[kSymbols];
    std::copy_n(built_in_amplitudes() + context * kSymbols, kSymbols, amplitudes);
    const int64_t count = tables.counts[context],
                  unit = count ? kFullAmplitude >> *resolution++ : 0;
    for (int symbol = 0; symbol < count; ++symbol)
      amplitudes[symbol] =
          std::clamp<int64_t>(amplitudes[symbol] + *change++ * unit, 0, 2 * kFullAmplitude);
    if (context < 4 * kFractionLevels || context % 4 == 0) visit(context, amplitudes);
  }
}

void fill_entries(int context, const int64_t* amplitudes, int32_t* entries) {
  share_out(amplitudes, [&](int symbol, int first, int end) {
    const int token = symbol % 2 ? (symbol + 1) / 2 : -symbol / 2;
    const bool has_bits = std::abs(token) > (context < kShiftedContext ? kDirect : 0);
    const int rest = kSlots - (end_slot(end) - first_slot(first));
    std::fill_n(entries + context * kEntryStride + first, end - first + (end == kEntries),
                token * (1 << 26) | has_bits * kHasBits | first << 15 | rest);
  });
}

void fill_codes(int context, const int64_t* amplitudes, int32_t* codes) {
  std::fill_n(codes += context * kSymbolStride, kSymbolStride, 0);
  share_out(amplitudes, [&](int symbol, int first, int end) {
    codes[symbol] = first_slot(first) << 16 | (end_slot(end) - first_slot(first));
  });
}

}  // namespace

const int64_t* built_in_amplitudes() {
  static const Numbers amplitudes = [] {
    Numbers all(kContexts * kSymbols);
    for (int context = 0; context < kContexts; ++context)
      fill_built_in(context, &all[context * kSymbols]);
    return all;
  }();
  return amplitudes.data();
}

// Most contexts of a small layer have no changes, and copying theirs is quicker than making them.
std::vector<int32_t> Tables::decoder_entries() const {
  static const std::vector<int32_t> built_in = [] {
    std::vector<int32_t> entries((kContexts + 1) * kEntryStride);
    each_context(Tables(), true, [&](int context, const int64_t* amplitudes) {
      fill_entries(context, amplitudes, entries.data());
    });
    return entries;
  }();
  std::vector<int32_t> entries = built_in;
  each_context(*this, false, [&](int context, const int64_t* amplitudes) {
    fill_entries(context, amplitudes, entries.data());
  });
  return entries;
}

std::vector<int32_t> Tables::encoder_codes() const {
  static const std::vector<int32_t> built_in = [] {
    std::vector<int32_t> codes((kContexts + 1) * kSymbolStride, kIdleCode);
    each_context(Tables(), true, [&](int context, const int64_t* amplitudes) {
      fill_codes(context, amplitudes, codes.data());
    });
    return codes;
  }();
  std::vector<int32_t> codes = built_in;
  each_context(*this, false, [&](int context, const int64_t* amplitudes) {
    fill_codes(context, amplitudes, codes.data());
  });
  return codes;
}

void Tables::write(Writer& writer) const {
  writer.numbers(counts), writer.numbers(resolutions), writer.signed_numbers(changes);
}

Tables Tables::read(Reader& reader) {
  Numbers counts = reader.numbers(kContexts, kSymbols);
  const int64_t changed = kContexts - std::count(counts.begin(), counts.end(), 0);
  const int64_t changes = std::accumulate(counts.begin(), counts.end(), int64_t(0));
  return {std::move(counts), reader.numbers(changed, kMaxResolution),
          reader.signed_numbers(changes, 12)};
}

}  // namespace bpk
