// Probability tables: built-in amplitudes for each context, and a layer's changes to them. A
// symbol's probability is in proportion to the square of its amplitude.
#pragma once

#include "base/boxes.hpp"
#include "base/bytes.hpp"

namespace bpk {

constexpr int kContexts = 80;
constexpr int kSymbols = 63;
constexpr int kSymbolStride = 64;
constexpr int kDirect = 16;  // tokens up to this size carry no bits of their own
constexpr int kEscape = 31;
constexpr int kProbabilityBits = 15;
constexpr uint32_t kStateFloor = 1u << 16;

// A table has 32 entries for each octave of (slot + 32). Rare symbols have the first slots, where
// entries are fine, and most look-ups fall on the last few entries, which stay in cache.
// An entry is token << 26 | (raw bits follow) << 25 | the symbol's first entry << 15 |
// (2^15 - frequency), so that an entry of zero leaves a state as it is.
constexpr int kEntries = 320;
constexpr int kEntryStride = kEntries + 1;  // the last 32 slots start a new octave
constexpr int32_t kHasBits = 1 << 25;
constexpr int kFractionLevels = 14;      // a context is 4 * level + fraction, below this level
constexpr int kIdleContext = kContexts;  // for lanes with nothing to code; its table does nothing
constexpr int32_t kIdleCode = 1 << kProbabilityBits;
constexpr int kShiftedContext = 72;  // from here on, a residual's low bits bypass the tables

inline int entry_of(int slot) {
  const int octave = bit_length(slot + 32) - 6;
  return 32 * octave + ((slot + 32) >> octave) - 32;
}

inline int first_slot(int entry) { return ((32 + entry % 32) << entry / 32) - 32; }

constexpr int kAmplitudeBits = 12, kMaxResolution = 10;

// kSymbols for each context: Student's t with three degrees of freedom, centred on the prediction's
// fraction.
const int64_t* built_in_amplitudes();

// A change of one moves an amplitude by 2^-resolution of full scale. By default there are none.
struct Tables {
  Numbers counts = Numbers(kContexts);  // how many of a context's first symbols have a change
  Numbers resolutions;                  // for each context with any
  Numbers changes;

  // Each has one more table, for kIdleContext.
  std::vector<int32_t> decoder_entries() const;
  std::vector<int32_t> encoder_codes() const;

  void write(Writer& writer) const;
  static Tables read(Reader& reader);
};

}  // namespace bpk
