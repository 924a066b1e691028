// Interleaved rANS over a row of lanes. Lane l uses state l % count; the reader serves the lanes
// in order, and the writer, which runs backwards, in reverse.
#pragma once

#include "wavefront.hpp"

namespace bpk::BOUNDPACK_ISA {

// Runs body(n), inlined, for the n vectors that 8, 16 or 32 states fill.
template <int kInts, class Body>
INLINE void with_state_vectors(int states, Body body) {
  if (states == 8)
    body(std::integral_constant<int, 8 / kWidth>());
  else if (states == 16 || kInts * kWidth == 16)
    body(std::integral_constant<int, 16 / kWidth>());
  else
    body(std::integral_constant<int, kInts>());
}

using bpk::entry_of, bpk::first_slot;

// entry_of and first_slot for vectors: an entry's number is the top of a float.
constexpr int kFirstOctave = (127 + 5) * 32;
INLINE Ints entry_of(Ints slot) { return (float_bits(slot + 32) >> 18) - kFirstOctave; }
INLINE Ints first_slot(Ints entry) {
  return __builtin_convertvector(Floats((entry + kFirstOctave) << 18), Ints) - 32;
}

// The state once an entry's symbol has been taken out of it.
template <class State, class Lanes>
INLINE State without_symbol(State state, Lanes entry) {
  return state - State(entry & 0x7fff) * (state >> kProbabilityBits) -
         State(first_slot(entry >> 15 & 511));
}

// The commonest symbol has the last slots, so it starts where the others' frequencies end.
template <class State>
INLINE State without_commonest(State state, State start) {
  return state - start - start * (state >> kProbabilityBits);
}

template <int kInts>
class RansReader {
 public:
  using Row = Ints[kInts];

  RansReader(const uint16_t* words, int count, const int32_t* entries)
      : next_(words + 2 * count),
        entries_(entries),
        count_(count),
        single_(load<uint32_t>(words)),
        commonest_(entries ? entries[kEntries - 1] : 0) {
    std::fill_n(states_, kLanes / kWidth, Uints{} + kStateFloor);
    if (count > 1) std::memcpy(states_, words, 4 * count), single_ = kStateFloor;
  }

  // `tables` are the lanes' contexts times kEntryStride.
  INLINE void read_entries(const Row& tables, Row& entries) {
    if (count_ == 1)
      return advance_single(tables, entries, [&](uint32_t& state, int32_t table) {
        int32_t entry = entries_[table + kEntries - 1];
        if (const uint32_t start = entry & 0x7fff;
            __builtin_expect((state & 0x7fff) >= start, true))
          return state = without_commonest(state, start), entry;
        entry = entries_[table + entry_of(int(state & 0x7fff))];
        return state = without_symbol(state, entry), entry;
      });
    alignas(32) uint32_t places[kInts * kWidth];
    advance<false>(
        [&](int i, Uints& state) {
          store(places + i * kWidth, tables[i] + entry_of(Ints(state) & 0x7fff));
        },
        [&](int i, Uints&) { entries[i] = look_up(entries_, from_memory(places + i * kWidth)); },
        [&](int i, Uints& state) { state = without_symbol(state, entries[i]); });
  }

  // The same, for few states that mostly hold their contexts' commonest symbols. Those can be
  // looked up before the state is known, so that one vector of lanes need not wait for the last.
  INLINE void read_sparse_entries(const Row& tables, Row& entries) {
    alignas(32) uint32_t places[kInts * kWidth];
    EACH(i, kInts) store(places + i * kWidth, tables[i]);
    EACH(i, kInts) entries[i] = look_up(entries_ + kEntries - 1, from_memory(places + i * kWidth));
    advance<true>([&](int i, Uints& state) {
      const Ints start = entries[i] & 0x7fff, slot = Ints(state) & 0x7fff;
      if (__builtin_expect(!any(slot < start), true))
        return void(state = without_commonest(state, Uints(start)));
      store(places + i * kWidth, tables[i] + entry_of(slot));
      entries[i] = look_up(entries_, from_memory(places + i * kWidth));
      state = without_symbol(state, entries[i]);
    });
  }

  // Reads a step in context zero if all its tokens are zero, without touching the tables.
  INLINE bool read_zeros(const Row& coded) {
    if (commonest_ >> 26 || count_ == 1) return false;
    const RansReader before = *this;
    Ints others{};
    advance<true>([&](int i, Uints& state) {
      const Uints start = Uints(coded[i] & (commonest_ & 0x7fff));
      others |= (Ints(state) & 0x7fff) < Ints(start);
      state = without_commonest(state, start);
    });
    if (!any(others)) return true;
    *this = before;
    return false;
  }

  // These two are for lanes that each have a state of their own.
  INLINE Ints slots(int i) const { return Ints(states_[i]) & 0x7fff; }
  INLINE void take_symbols(const Row& starts, const Row& sizes) {
    advance<false>([&](int i, Uints& state) {
      state = Uints(sizes[i]) * (state >> kProbabilityBits) + (state & 0x7fff) - Uints(starts[i]);
    });
  }

  INLINE int slot(int lane) { return state_of(lane) & 0x7fff; }
  INLINE void take_symbol(int lane, int start, int size) {
    uint32_t& state = state_of(lane);
    state = size * (state >> kProbabilityBits) + (state & 0x7fff) - start;
    if (state < kStateFloor) state = state << 16 | *next_++;
  }

  // At most 16 bits per lane.
  INLINE void read_bits(const Row& counts, Row& bits) {
    if (count_ == 1)
      return advance_single(counts, bits, [](uint32_t& state, int32_t count) {
        const int32_t taken = int32_t(state & ((1u << count) - 1));
        return state >>= count, taken;
      });
    advance<false>([&](int i, Uints& state) {
      bits[i] = low_bits(Ints(state), counts[i]);
      state = shifted_right(state, counts[i]);
    });
  }

  const uint16_t* next() const { return next_; }

  bool finished() const {
    return single_ == kStateFloor && std::none_of(states_, states_ + kLanes / kWidth,
                                                  [](Uints s) { return any(s != kStateFloor); });
  }

 private:
  INLINE uint32_t& state_of(int lane) {
    return count_ == 1 ? single_ : reinterpret_cast<uint32_t*>(states_)[lane & (count_ - 1)];
  }

  // Runs the stages on each state and refills it. A stage runs on all states before the next one
  // starts, so that their latencies overlap. Few states mean few words, so there, and with
  // kRarely, a branch keeps refills off the critical path.
  template <bool kRarely, class... Stage>
  INLINE void advance(Stage... stages) {
    with_state_vectors<kInts>(count_, [&](auto count) __attribute__((always_inline)) {
      constexpr int kCount = count;
      Uints states[kCount];
      EACH(s, kCount) states[s] = states_[s];
      EACH(round, kInts / kCount) {
        auto run = [&](auto stage) __attribute__((always_inline)) {
          EACH(s, kCount) stage(round * kCount + s, states[s]);
        };
        (run(stages), ...);
        EACH(s, kCount) {
          const Ints starved = (states[s] >> 16) == 0;
          if ((kRarely || kCount * kWidth == 8) && __builtin_expect(!any(starved), true)) continue;
          states[s] = Uints(select(starved, Ints(states[s] << 16), Ints(states[s])) |
                            take_words(starved, next_));
        }
      }
      EACH(s, kCount) states_[s] = states[s];
    });
  }

  template <class Take>
  INLINE void advance_single(const Row& given, Row& taken, Take take) {
    int32_t lanes[kInts * kWidth];
    EACH(i, kInts) store(lanes + i * kWidth, given[i]);
    uint32_t state = single_;
    for (int32_t& lane : lanes) {
      lane = take(state, lane);
      if (__builtin_expect(state < kStateFloor, false)) state = state << 16 | *next_++;
    }
    single_ = state;
    EACH(i, kInts) taken[i] = load(lanes + i * kWidth);
  }

  Uints states_[kLanes / kWidth];
  const uint16_t* next_;
  const int32_t* entries_;
  int count_;
  uint32_t single_;
  int32_t commonest_;  // the last entry of context zero
};

template <int kInts>
class RansWriter {
 public:
  using Row = Ints[kInts];

  RansWriter(uint16_t* end, int count) : next_(end), count_(count) {
    std::fill_n(states_, kLanes / kWidth, Uints{} + kStateFloor);
  }

  // A code is start << 16 | frequency.
  INLINE void write_codes(const Row& codes) {
    if (count_ == 1)
      return each_lane(codes, codes, [&](int32_t code, int32_t) {
        if (code == kIdleCode) return;
        const uint32_t frequency = code & 0xffff;
        if (single_ >> 17 >= frequency) spill_single();
        single_ += single_ / frequency * (kIdleCode - frequency) + (code >> 16);
      });
    Row frequencies;
    Floats inverses[kInts];
    EACH(i, kInts) frequencies[i] = codes[i] & 0xffff;
    EACH(i, kInts) inverses[i] = 2.0f / __builtin_convertvector(frequencies[i], Floats);
    advance([&](int i, Uints state) { return Ints(state >> 17) >= frequencies[i]; },
            [&](int i, Uints state) {
              // The quotient is below 2^17, so floats miss it by at most one.
              Ints quotient = __builtin_convertvector(
                  __builtin_convertvector(Ints(state >> 1), Floats) * inverses[i], Ints);
              const Ints rest = Ints(state) - quotient * frequencies[i];
              quotient += (rest >> 31) - (rest >= frequencies[i]);
              return state + Uints(codes[i] >> 16) + Uints(quotient * (kIdleCode - frequencies[i]));
            });
  }

  // At most 16 bits per lane.
  INLINE void write_bits(const Row& bits, const Row& counts) {
    if (count_ == 1)
      return each_lane(bits, counts, [&](int32_t value, int32_t count) {
        if (single_ >> 16 >> (16 - count)) spill_single();
        single_ = single_ << count | (value & ((1u << count) - 1));
      });
    advance(
        [&](int i, Uints state) { return Ints(shifted_right(state >> 16, 16 - counts[i])) > 0; },
        [&](int i, Uints state) {
          return shifted_left(state, counts[i]) | Uints(low_bits(bits[i], counts[i]));
        });
  }

  // Returns where the words start.
  uint16_t* finish() {
    next_ -= 2 * count_;
    std::memcpy(next_, count_ == 1 ? static_cast<void*>(&single_) : states_, 4 * count_);
    return next_;
  }

 private:
  template <class Full, class Change>
  INLINE void advance(Full is_full, Change change) {
    with_state_vectors<kInts>(count_, [&](auto count) __attribute__((always_inline)) {
      constexpr int kCount = count;
      Uints states[kCount];
      EACH(s, kCount) states[s] = states_[s];
      EACH(turn, kInts) {
        const int i = kInts - 1 - turn;
        Uints& state = states[i % kCount];
        const Ints full = is_full(i, state);
        prepend_words(full, Ints(state), next_);
        state = change(i, Uints(select(full, Ints(state >> 16), Ints(state))));
      }
      EACH(s, kCount) states_[s] = states[s];
    });
  }

  template <class Write>
  INLINE void each_lane(const Row& first, const Row& second, Write write) {
    int32_t lanes[2][kInts * kWidth];
    EACH(i, kInts) store(lanes[0] + i * kWidth, first[i]), store(lanes[1] + i * kWidth, second[i]);
    for (int lane = kInts * kWidth - 1; lane >= 0; --lane) write(lanes[0][lane], lanes[1][lane]);
  }

  INLINE void spill_single() {
    *--next_ = uint16_t(single_);
    single_ >>= 16;
  }

  Uints states_[kLanes / kWidth];
  uint16_t* next_;
  const int count_;
  uint32_t single_ = kStateFloor;
};

}  // namespace bpk::BOUNDPACK_ISA
