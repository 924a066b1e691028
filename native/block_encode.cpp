// Encodes blocks: a forward pass finds residuals and contexts, and rANS writes them backwards.
#include "wavefront.hpp"

namespace BOUNDPACK_ISA {
namespace {

// A block's cells as series, and what the model makes of them.
class BlockAnalysis {
 public:
  BlockAnalysis(const Band& band, Cells<const int32_t> values, Cells<const uint8_t> holes,
                int64_t number, Workspace& workspace)
      : band(band), origin(band.blocks.origin(number)),
        schedule(band.layout(), band.blocks.extent(origin)), workspace_(workspace) {
    holes_ = skew_holes(schedule, holes, origin, workspace);
    series_ = workspace.series.reserve(kLanes * schedule.series_stride());
    seed = std::clamp(0, band.low, band.high);
    bool seeded = !band.anchored;
    schedule.each_row([&](int z, int y, int x, int length, int place) {
      const int32_t* row = values.row(origin[0], origin[1] + z, origin[2] + y) + origin[3] + x;
      std::copy_n(row, length, series_ + place);
      for (int i = 0; !seeded && i < length; ++i)
        if ((seeded = !holes_ || !holes_[place + i])) seed = row[i];
      if (!constant) return;
      int32_t differs = 0;
      if (holes_) for (int i = 0; i < length; ++i) differs |= (row[i] ^ seed) & ~holes_[place + i];
      else for (int i = 0; i < length; ++i) differs |= row[i] ^ seed;
      constant = !differs;
    });
  }

  // Calls visit(step, vector, forecast, residual) in decoding order.
  template <int kVectors, class Visit>
  INLINE void each_residual(Visit visit) const {
    Wavefront<kVectors> model(band, schedule, seed, holes_, workspace_);
    const int stride = schedule.series_stride(), steps = schedule.steps;
    alignas(32) int32_t rows[kWidth * kLanes];
    for (int step = 0; step < steps; ++step) {
      if (step % kWidth == 0)
        for (int v = 0; v < kVectors; ++v)
          transpose(series_ + v * kWidth * stride + step, stride, rows + v * kWidth, kLanes);
      Forecast forecasts[kVectors];
      Ints values[kVectors], residuals[kVectors];
      model.predict(step, forecasts);
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Forecast& cell = forecasts[v];
        values[v] = load(rows + step % kWidth * kLanes + v * kWidth);
        residuals[v] = negate_where(cell.flip, values[v] - cell.prediction) & cell.coded;
        visit(step, v, cell, residuals[v]);
      }
      model.record(forecasts, values, residuals);
    }
  }

  void pack(std::vector<uint16_t>& words) const {
    const int bits = band.packed_bits();
    uint64_t pending = 0;
    int filled = 0;
    schedule.each_row([&](int, int, int, int length, int place) {
      for (int i = place; i < place + length; ++i) {
        if (!holes_ || !holes_[i]) pending |= uint64_t(uint32_t(series_[i] - band.low)) << filled;
        for (filled += bits; filled >= 16; filled -= 16, pending >>= 16) words.push_back(uint16_t(pending));
      }
    });
    if (filled) words.push_back(uint16_t(pending));
  }

  const Band& band;
  const Index origin;
  const Schedule schedule;
  int32_t seed;
  bool constant = true;

 private:
  Workspace& workspace_;
  const int32_t* holes_;
  int32_t* series_;
};

// The size of a residual's token, from 0 to kEscape.
INLINE Ints token_size(Ints residual, Ints shift) {
  const Ints lead = min(Ints(Uints(abs(residual) - 1) >> Uints(shift)) & (residual != 0), splat(2048));
  const Ints half_octaves = (float_bits(lead) >> 22) - 2 * 127;
  return select(lead < kDirect, lead, half_octaves + 8) - (residual != 0);
}

INLINE Ints symbol_of(Ints size, Ints residual) { return size * 2 + (residual > 0); }

INLINE Ints raw_bits(Ints size, Ints shift, int escape_bits) {
  return select(size == kEscape, splat(escape_bits), token_bits(size) + shift) & (size > 0);
}

// A code is start << 16 | frequency; this one leaves a state as it is.
constexpr int32_t kNoCode = 1 << kProbabilityBits;

template <int kStates>
class RansWriter {
 public:
  explicit RansWriter(uint16_t* end) : next_(end) { std::fill_n(states_, kCount, Uints{} + kStateFloor); }

  INLINE void code(int vector, Ints code) {
    Uints& state = states_[vector % kCount];
    const Ints frequency = code & 0xffff;
    spill(state, Ints(state >> 17) >= frequency);
    // The quotient is below 2^17, so a float division misses it by at most one.
    Ints quotient = __builtin_convertvector(__builtin_convertvector(Ints(state >> 1), Floats) *
                                                (2.0f / __builtin_convertvector(frequency, Floats)), Ints);
    const Ints rest = Ints(state) - quotient * frequency;
    quotient += (rest >> 31) - (rest >= frequency);
    state += Uints(quotient * (kNoCode - frequency) + (code >> 16));
  }

  INLINE void bits(int vector, Ints bits, Ints count) {
    Uints& state = states_[vector % kCount];
    spill(state, Ints(state >> 16 >> Uints(16 - count)) > 0);
    state = state << Uints(count) | Uints(low_bits(bits, count));
  }

  uint16_t* finish() { return static_cast<uint16_t*>(std::memcpy(next_ - 2 * kStates, states_, sizeof states_)); }

 private:
  INLINE void spill(Uints& state, Ints full) {
    prepend_words(full, Ints(state), next_);
    state = Uints(select(full, Ints(state >> 16), Ints(state)));
  }

  static constexpr int kCount = kStates / kWidth;
  Uints states_[kCount];
  uint16_t* next_;
};

template <>
class RansWriter<1> {
 public:
  explicit RansWriter(uint16_t* end) : next_(end) {}

  INLINE void code(int, Ints code) {
    for (int lane = kWidth - 1; lane >= 0; --lane) {
      if (code[lane] == kNoCode) continue;
      const uint32_t frequency = code[lane] & 0xffff;
      if (state_ >> 17 >= frequency) spill();
      state_ += state_ / frequency * (kNoCode - frequency) + (code[lane] >> 16);
    }
  }

  INLINE void bits(int, Ints bits, Ints count) {
    bits = low_bits(bits, count);
    for (int lane = kWidth - 1; lane >= 0; --lane) {
      if (state_ >> 16 >> (16 - count[lane])) spill();
      state_ = state_ << count[lane] | uint32_t(bits[lane]);
    }
  }

  uint16_t* finish() { return static_cast<uint16_t*>(std::memcpy(next_ - 2, &state_, 4)); }

 private:
  INLINE void spill() {
    *--next_ = uint16_t(state_);
    state_ >>= 16;
  }

  uint32_t state_ = kStateFloor;
  uint16_t* next_;
};

// What the forward pass leaves for one vector of one step.
struct Pending {
  Ints residual;
  Ints model;  // context << 6 | shift, or -1 where nothing is coded
};

template <int kVectors, int kStates>
uint16_t* write_backwards(const Pending* pending, int steps, const int32_t* codes, int escape_bits,
                          uint16_t* end) {
  RansWriter<kStates> writer(end);
  for (int step = steps - 1; step >= 0; --step) {
    const Pending* cells = pending + step * kVectors;
    Ints found[kVectors], counts[kVectors], longest{};
    UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Ints residual = cells[v].residual, idle = cells[v].model >> 31;
      const Ints shift = cells[v].model & 31, table = cells[v].model & ~(idle | 63);
      Ints size = token_size(residual, shift);
      found[v] = gather(codes, table + symbol_of(size, residual));
      if (any(found[v] == 0)) {
        size = select(found[v] == 0, splat(kEscape), size);
        found[v] = gather(codes, table + symbol_of(size, residual));
      }
      found[v] = select(idle, splat(kNoCode), found[v]);
      counts[v] = raw_bits(size, shift, escape_bits);
      longest = max(longest, counts[v]);
    }
    if (any(longest > 16))
      UNROLLED for (int v = kVectors - 1; v >= 0; --v)
        writer.bits(v, (abs(cells[v].residual) - 1) >> 16, max(counts[v], splat(16)) - 16);
    if (any(longest > 0))
      UNROLLED for (int v = kVectors - 1; v >= 0; --v)
        writer.bits(v, abs(cells[v].residual) - 1, min(counts[v], splat(16)));
    UNROLLED for (int v = kVectors - 1; v >= 0; --v) writer.code(v, found[v]);
  }
  return writer.finish();
}

int choose_states(StateRule rule, const Schedule& schedule, int64_t busy) {
  if (schedule.cells <= rule.single_cells && busy <= rule.single_until) return 1;
  if (schedule.lanes > 16 && busy >= rule.thirty_two_from) return 32;
  return schedule.lanes > 8 && busy >= rule.sixteen_from ? 16 : 8;
}

int64_t sum_lanes(Ints lanes) {
  int64_t sum = 0;
  for (int lane = 0; lane < kWidth; ++lane) sum += lanes[lane];
  return sum;
}

}  // namespace

int64_t count_symbols(const Band& band, Cells<const int32_t> values, Cells<const uint8_t> holes,
                      int64_t first, int64_t stop, int64_t stride, int64_t* histogram) {
  // Runs of one symbol would wait on one counter, so lanes take turns among several copies.
  constexpr int kCopies = 4, kIdle = kContexts * kSymbolStride;
  Workspace workspace;
  Scratch<uint32_t> count_memory;
  Scratch<int32_t> place_memory;
  uint32_t* counts = count_memory.zeros((kIdle + 1) * kCopies);
  const int escape_bits = band.escape_bits();
  int64_t raw = 0;
  for (int64_t number = first; number < stop; number += stride) {
    const BlockAnalysis block(band, values, holes, number, workspace);
    if (block.constant) continue;
    int32_t* const places = place_memory.reserve(size_t(block.schedule.steps) * kLanes);
    int32_t* next = places;
    Ints bits{}, quiet{};
    with_vectors(block.schedule, [&](auto vectors) {
      block.each_residual<vectors>([&](int, int, const Forecast& cell, Ints residual) {
        const Ints size = token_size(residual, cell.shift);
        const Ints place = cell.context * kSymbolStride + symbol_of(size, residual);
        const bool busy = any(cell.coded & (place > 0));
        store(next, select(cell.coded, place, splat(kIdle)));
        next += busy ? kWidth : 0;
        quiet -= cell.coded & splat(-int(!busy));
        bits += raw_bits(size, cell.shift, escape_bits);
      });
    });
    for (const int32_t* place = places; place < next; place += kCopies)
      for (int copy = 0; copy < kCopies; ++copy) ++counts[place[copy] * kCopies + copy];
    histogram[0] += sum_lanes(quiet);
    raw += sum_lanes(bits);
  }
  for (int place = 0; place < kIdle; ++place)
    for (int copy = 0; copy < kCopies; ++copy) histogram[place] += counts[place * kCopies + copy];
  return raw;
}

std::vector<uint16_t> encode_blocks(const Band& band, const int32_t* codes, StateRule rule,
                                    Cells<const int32_t> values, Cells<const uint8_t> holes,
                                    int64_t first, int64_t stop, BlockRecord* index) {
  Workspace workspace;
  Scratch<Pending> pending_memory;
  Scratch<uint16_t> word_memory;
  std::vector<uint16_t> words;
  for (int64_t number = first; number < stop; ++number) {
    const BlockAnalysis block(band, values, holes, number, workspace);
    const Schedule& schedule = block.schedule;
    BlockRecord& record = index[number] = {0, 0, 0, block.seed};
    if (block.constant) continue;
    record.words = packed_words(band, schedule);
    if (codes) with_vectors(schedule, [&](auto vectors) {
      Pending* pending = pending_memory.reserve(size_t(schedule.steps) * vectors);
      Ints busy{};
      block.each_residual<vectors>([&](int step, int v, const Forecast& cell, Ints residual) {
        pending[step * vectors + v] = {residual, (cell.context * kSymbolStride + cell.shift) | ~cell.coded};
        busy -= residual != 0;
      });
      const int states = choose_states(rule, schedule, sum_lanes(busy));
      const auto write = states == 32   ? write_backwards<vectors, 32>
                         : states == 16 ? write_backwards<vectors, 16>
                         : states == 8  ? write_backwards<vectors, 8>
                                        : write_backwards<vectors, 1>;
      const size_t room = 3 * size_t(schedule.cells) + 2 * kLanes + kWidth;
      uint16_t* const end = word_memory.reserve(room) + room;
      uint16_t* const begin = write(pending, schedule.steps, codes, band.escape_bits(), end);
      if (end - begin >= record.words) return;
      record.words = end - begin;
      record.states = states;
      words.insert(words.end(), begin, end);
    });
    if (!record.states) block.pack(words);
  }
  return words;
}

}  // namespace BOUNDPACK_ISA
