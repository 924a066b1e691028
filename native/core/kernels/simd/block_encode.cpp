// Encodes blocks: a forward pass finds residuals and contexts, and rANS writes them backwards.
#include <utility>

#include "rans.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

// What the forward pass leaves for a block.
struct Analysis {
  enum Kind : uint8_t {
    kAtRest,  // every symbol is zero, in context zero
    kShort,   // no token has raw bits
    kLong,
  };
  struct Symbols {
    uint16_t lanes[kLanes];  // context * kSymbolStride + symbol
  };
  struct Details {
    Ints sizes[kLanes / kWidth], shifts[kLanes / kWidth];
  };

  int steps, lanes;
  Kind* kinds;
  Symbols* symbols;
  Details* details;  // one for each long step
  int long_steps = 0;
  int64_t busy = 0;  // residuals that are not zero
  Scratch kind_memory, symbol_memory, detail_memory;
};

// From 0 to kEscape.
INLINE Ints token_size(Ints residual, Ints shift) {
  const Ints lead =
      min(Ints(shifted_right(Uints(abs(residual) - 1), shift)) & (residual != 0), splat(2048));
  const Ints half_octaves = (float_bits(lead) >> 22) - 2 * 127;
  return select(lead < kDirect, lead, half_octaves + 8) - (residual != 0);
}

INLINE Ints token_size_of(Ints symbols) { return ((symbols & (kSymbolStride - 1)) + 1) >> 1; }

template <class Vector>
int64_t sum_lanes(Vector lanes) {
  int64_t sum = 0;
  for (size_t lane = 0; lane < sizeof lanes / sizeof lanes[0]; ++lane) sum += lanes[lane];
  return sum;
}

template <class Model>
NOINLINE void analyse_series(Model& __restrict model, const typename Model::Word* series,
                             Analysis& __restrict out) {
  using Vector = typename Model::Vector;
  constexpr int kVectors = Model::kVectors, kInts = Model::kInts;
  alignas(32) typename Model::Word rows[Model::Words::kSteps * kLanes];
  out.lanes = kInts * kWidth;
  typename Model::Words::Unsigned busy[kVectors] = {};  // a block has fewer than 2^16 steps
  for (int step = 0, steps = out.steps; step < steps; ++step) {
    typename Model::Row values, residuals, sizes;
    const auto* row = model.skewed(series, step, rows);
    auto set_symbols = [&](auto symbol) {
      EACH(v, kVectors)
        Model::Words::store_halves(out.symbols[step].lanes + v * Model::kCount, symbol(v));
    };
    model.enter(step);
    Vector seen{}, large{};
    EACH(v, kVectors) values[v] = Model::at(row, v), seen |= values[v] & model.coded[v];
    if (model.at_rest() && !nonzero(Ints(seen))) {
      out.kinds[step] = Analysis::kAtRest;
      set_symbols([&](int v) { return ~model.coded[v] & (kIdleContext * kSymbolStride); });
      model.record_rest();
      continue;
    }
    model.predict();
    EACH(v, kVectors) {
      residuals[v] = negate_where(model.flip[v], values[v] - model.prediction[v]) & model.coded[v];
      sizes[v] = abs(residuals[v]);
      large |= sizes[v] & ((model.context[v] >= kShiftedContext) | -kDirect);
      busy[v] -= typename Model::Words::Unsigned(residuals[v] != 0);
    }
    out.kinds[step] = nonzero(Ints(large)) ? Analysis::kLong : Analysis::kShort;
    if (nonzero(Ints(large))) {
      Analysis::Details& details = out.details[out.long_steps++];
      Ints wide[kInts];
      Model::widen(residuals, wide);
      model.shifts(details.shifts);
      EACH(i, kInts)
        details.sizes[i] = abs(wide[i]), wide[i] = token_size(wide[i], details.shifts[i]);
      Model::narrow(wide, sizes);
      model.cap(residuals);
    }
    set_symbols([&](int v) {
      return model.context[v] * kSymbolStride + sizes[v] * 2 + (residuals[v] > 0);
    });
    model.record(values, residuals);
  }
  EACH(v, kVectors) out.busy += sum_lanes(busy[v]);
}

class BlockEncoder {
 public:
  BlockEncoder(const Band& band, Cells<const int32_t> values, Cells<const uint8_t> holes)
      : band_(band), values_(values), holes_(holes) {}

  // Moves on to a block; returns its seed and whether any cell differs from that.
  std::pair<int32_t, bool> open(int64_t number) {
    origin_ = band_.blocks.origin(number);
    const Index extent = band_.blocks.extent(origin_);
    schedule_ = Schedule(band_.layout(), extent);
    const auto found = find_seed(band_, values_, holes_, origin_, extent);
    seed_ = found.first;
    return found;
  }

  const Schedule& schedule() const { return schedule_; }

  // It lasts until the next call.
  Analysis& analyse() {
    Analysis& analysis = analysis_;
    const int steps = analysis.steps = schedule_.steps;
    analysis.kinds = analysis.kind_memory.reserve<Analysis::Kind>(steps);
    analysis.symbols = analysis.symbol_memory.reserve<Analysis::Symbols>(steps);
    analysis.details = analysis.detail_memory.reserve<Analysis::Details>(steps);
    analysis.long_steps = 0, analysis.busy = 0;
    with_words(band_, [&](auto kind, int32_t offset) {
      using Words = decltype(kind);
      using Word = typename Words::Word;
      Word* series = workspace_.series.reserve<Word>(kLanes * schedule_.series_stride());
      each_row([=](const int32_t* row, const uint8_t*, int length, int place) {
        cover_run(
            length,
            [=](int64_t i) { Words::store_ints(series + place + i, load(row + i) - offset); },
            [=](int64_t i) { series[place + i] = Word(row[i] - offset); });
      });
      with_wavefront<Words>(band_, schedule_, offset, seed_,
                            skew_holes<Word>(schedule_, holes_, origin_, workspace_), workspace_,
                            [&](auto&& model) { analyse_series(model, series, analysis); });
    });
    return analysis;
  }

  void pack(std::vector<uint16_t>& words) const {
    const int bits = band_.packed_bits();
    const size_t first = words.size(), count = packed_words(band_, schedule_);
    words.resize(first + count + 4);
    uint16_t* next = &words[first];
    uint64_t pending = 0;
    int filled = 0;
    each_row([&, low = band_.low](const int32_t* row, const uint8_t* hole, int length, int) {
      for (int i = 0; i < length; ++i) {
        pending |= uint64_t(hole && hole[i] ? 0 : uint32_t(row[i] - low)) << filled;
        store(next, pending);
        filled += bits;
        next += filled / 16, pending >>= filled / 16 * 16, filled %= 16;
      }
    });
    words.resize(first + count);
  }

 private:
  template <class Visit>
  INLINE void each_row(Visit visit) const {
    schedule_.each_row([&](int dz, int dy, int dx, int length, int place) {
      const int64_t b = origin_[0], z = origin_[1] + dz, y = origin_[2] + dy, x = origin_[3] + dx;
      visit(values_.row(b, z, y) + x, holes_ ? holes_.row(b, z, y) + x : nullptr, length, place);
    });
  }

  const Band& band_;
  const Cells<const int32_t> values_;
  const Cells<const uint8_t> holes_;
  Index origin_;
  Schedule schedule_{Layout::kLine, {1, 1, 1, 1}};
  int32_t seed_;
  Workspace workspace_;
  Analysis analysis_{};
};

template <int kInts>
uint16_t* write_backwards(const Analysis& analysis, int states, const int32_t* table,
                          int escape_bits, uint16_t* end) {
  RansWriter<kInts> writer(end, states);
  const Analysis::Details* details = analysis.details + analysis.long_steps;
  for (int step = analysis.steps - 1; step >= 0; --step) {
    const uint16_t* symbols = analysis.symbols[step].lanes;
    const Analysis::Kind kind = analysis.kinds[step];
    Ints codes[kInts], absent{};
    if (kind == Analysis::kAtRest)
      EACH(i, kInts)
        codes[i] =
            select(load_halves(symbols + i * kWidth) == 0, splat(table[0]), splat(kIdleCode));
    else
      EACH(i, kInts) codes[i] = look_up(table, symbols + i * kWidth), absent |= codes[i] == 0;
    if (kind == Analysis::kLong || any(absent)) {
      details -= kind == Analysis::kLong;
      Ints bits[kInts], counts[kInts], rest[kInts], longest{};
      EACH(i, kInts) {
        const Ints symbol = load_halves(symbols + i * kWidth), escaped = codes[i] == 0;
        const Ints size = token_size_of(symbol),
                   shift = kind == Analysis::kLong ? details->shifts[i] : Ints{};
        bits[i] = (kind == Analysis::kLong ? details->sizes[i] : size) - 1;
        counts[i] = raw_bits(select(escaped, splat(kEscape), size), shift, escape_bits);
        longest |= rest[i] = max(counts[i], splat(16)) - 16;
        counts[i] -= rest[i];
        if (!any(escaped)) continue;
        int32_t escapes[kWidth];
        store(escapes, (symbol & -kSymbolStride) + 2 * kEscape - (symbol & 1));
        codes[i] |= look_up(table, escapes) & escaped;
      }
      if (nonzero(longest)) {
        Ints high_bits[kInts];
        EACH(i, kInts) high_bits[i] = bits[i] >> 16;
        writer.write_bits(high_bits, rest);
      }
      writer.write_bits(bits, counts);
    }
    writer.write_codes(codes);
  }
  return writer.finish();
}

int choose_states(StateRule rule, const Schedule& schedule, int64_t busy) {
  if (schedule.cells <= rule.single_cells && busy <= rule.single_until) return 1;
  if (schedule.lanes > 16 && busy >= rule.thirty_two_from) return 32;
  return schedule.lanes > 8 && busy >= rule.sixteen_from ? 16 : 8;
}

}  // namespace

std::pair<int32_t, bool> find_seed(const Band& band, Cells<const int32_t> values,
                                   Cells<const uint8_t> holes, const Index& origin,
                                   const Index& extent) {
  int32_t seed = std::clamp(0, band.low, band.high);
  bool seeded = !band.anchored;
  const int length = int(extent[3]);
  for (int64_t b = origin[0]; b < origin[0] + extent[0]; ++b)
    for (int64_t z = origin[1]; z < origin[1] + extent[1]; ++z)
      for (int64_t y = origin[2]; y < origin[2] + extent[2]; ++y) {
        const int32_t* row = values.row(b, z, y) + origin[3];
        const uint8_t* hole = holes ? holes.row(b, z, y) + origin[3] : nullptr;
        for (int i = 0; !seeded && i < length; ++i)
          if ((seeded = !hole || !hole[i])) seed = row[i];
        int32_t bits = 0;
        if (hole)
          for (int i = 0; i < length; ++i) bits |= (row[i] ^ seed) & -int32_t(!hole[i]);
        else
          for (int i = 0; i < length; ++i) bits |= row[i] ^ seed;
        if (bits) return {seed, true};
      }
  return {seed, false};
}

int64_t count_symbols(const Band& band, Cells<const int32_t> values, Cells<const uint8_t> holes,
                      int64_t first, int64_t stop, int64_t stride, int64_t* histogram,
                      KeptAnalysis* kept) {
  // Runs of one symbol would wait on one counter, so lanes take turns among several copies.
  constexpr int64_t kFewCounted = 1 << 13;  // cells, for which the copies would take longer
  constexpr int kCopies = 4, kPlaces = kContexts * kSymbolStride;
  BlockEncoder encoder(band, values, holes);
  Scratch count_memory;
  const bool copies = values.size() >= kFewCounted;
  uint32_t* counts = copies ? count_memory.zeros<uint32_t>((kPlaces + 1) * kCopies) : nullptr;
  const int escape_bits = band.escape_bits();
  int64_t raw = 0;
  for (int64_t number = first; number < stop; number += stride) {
    if (!encoder.open(number).second) continue;
    Analysis& analysis = encoder.analyse();
    const Analysis::Details* details = analysis.details;
    Ints bits{}, at_rest{};
    for (int step = 0; step < analysis.steps; ++step) {
      const uint16_t* symbols = analysis.symbols[step].lanes;
      if (analysis.kinds[step] == Analysis::kAtRest) {
        for (int lane = 0; lane < analysis.lanes; lane += kWidth)
          at_rest -= load_halves(symbols + lane) == 0;
        continue;
      }
      if (copies)
        for (int lane = 0; lane < analysis.lanes; lane += kCopies)
          EACH(copy, kCopies) ++counts[symbols[lane + copy] * kCopies + copy];
      else
        for (int lane = 0; lane < analysis.lanes; ++lane)
          if (symbols[lane] < kPlaces) ++histogram[symbols[lane]];
      if (analysis.kinds[step] == Analysis::kShort) continue;
      for (int i = 0; i < analysis.lanes / kWidth; ++i)
        bits += raw_bits(token_size_of(load_halves(symbols + i * kWidth)), details->shifts[i],
                         escape_bits);
      ++details;
    }
    histogram[0] += sum_lanes(at_rest);
    raw += sum_lanes(bits);
    if (kept) kept[number] = std::make_shared<Analysis>(std::exchange(analysis, {}));
  }
  for (int place = 0; copies && place < kPlaces; ++place) {
    uint32_t sum = 0;
    EACH(copy, kCopies) sum += counts[place * kCopies + copy];
    histogram[place] += sum;
  }
  return raw;
}

std::vector<uint16_t> encode_blocks(const Band& band, const int32_t* codes, StateRule rule,
                                    Cells<const int32_t> values, Cells<const uint8_t> holes,
                                    int64_t first, int64_t stop, KeptAnalysis* kept,
                                    BlockRecord* index) {
  BlockEncoder encoder(band, values, holes);
  Scratch word_memory;
  std::vector<uint16_t> words;
  for (int64_t number = first; number < stop; ++number) {
    const auto [seed, varies] = encoder.open(number);
    const Schedule& schedule = encoder.schedule();
    BlockRecord& record = index[number] = {0, 0, 0, seed};
    if (!varies) continue;
    record.words = packed_words(band, schedule);
    if (codes) {
      const KeptAnalysis earlier = kept ? std::move(kept[number]) : nullptr;
      const Analysis& analysis =
          earlier ? *static_cast<const Analysis*>(earlier.get()) : encoder.analyse();
      const int states = choose_states(rule, schedule, analysis.busy);
      const size_t room = 3 * size_t(schedule.cells) + 2 * kLanes + kWidth;
      uint16_t* const end = word_memory.reserve<uint16_t>(room) + room;
      const auto write = analysis.lanes == kLanes ? write_backwards<kLanes / kWidth>
                                                  : write_backwards<kLanes / 2 / kWidth>;
      uint16_t* const begin = write(analysis, states, codes, band.escape_bits(), end);
      if (end - begin < record.words) {
        record.words = end - begin;
        record.states = states;
        words.insert(words.end(), begin, end);
      }
    }
    if (!record.states) encoder.pack(words);
  }
  return words;
}

}  // namespace bpk::BOUNDPACK_ISA
