// Decodes blocks: constant, packed, or rANS-coded along the wavefront.
#include "wavefront.hpp"

namespace BOUNDPACK_ISA {
namespace {

// A step takes at most three words per lane, and a vector load looks kWidth words ahead.
constexpr int kOverrun = 3 * kLanes + kWidth;

// Lane l uses state l % kStates.
template <int kStates>
class RansReader {
 public:
  RansReader(const uint16_t* words, const int32_t* entries)
      : next_(words + 2 * kStates), entries_(entries) {
    std::memcpy(states_, words, sizeof states_);
  }

  INLINE Ints token(int vector, Ints context, Ints coded) {
    Uints& state = states_[vector % kCount];
    const Ints slot = Ints(state) & ((1 << kProbabilityBits) - 1);
    const Ints place = min(slot, (slot >> kCoarseBits) + kCoarseBias);
    const Ints entry = gather(entries_, context * kEntryStride + place);
    const Ints first = entry >> 15 & 1023;
    const Ints start = max(first, (first - kCoarseBias) << kCoarseBits);
    const Ints advanced = (entry & 0x7fff) * Ints(state >> kProbabilityBits) + (slot - start);
    refill(state, Uints(select(coded, advanced, Ints(state))));
    return entry >> 25 & coded;
  }

  INLINE Ints bits(int vector, Ints count) {
    Uints& state = states_[vector % kCount];
    const Ints bits = low_bits(Ints(state), count);
    refill(state, state >> Uints(count));
    return bits;
  }

  const uint16_t* next() const { return next_; }

  bool at_rest() const {
    return std::none_of(states_, states_ + kCount, [](Uints s) { return any(s != kStateFloor); });
  }

 private:
  INLINE void refill(Uints& state, Uints value) {
    const Ints starved = (value >> 16) == 0;
    state = Uints(select(starved, Ints(value << 16), Ints(value)) | take_words(starved, next_));
  }

  static constexpr int kCount = kStates / kWidth;
  Uints states_[kCount];
  const uint16_t* next_;
  const int32_t* entries_;
};

template <>
class RansReader<1> {
 public:
  RansReader(const uint16_t* words, const int32_t* entries)
      : state_(load<uint32_t>(words)), next_(words + 2), entries_(entries) {}

  INLINE Ints token(int, Ints context, Ints coded) {
    int32_t tokens[kWidth] = {};
    for (int lane = 0; lane < kWidth; ++lane) {
      if (!coded[lane]) continue;
      const int slot = state_ & ((1 << kProbabilityBits) - 1);
      const int place = std::min(slot, (slot >> kCoarseBits) + kCoarseBias);
      const int32_t entry = entries_[context[lane] * kEntryStride + place];
      const int first = entry >> 15 & 1023;
      const int start = std::max(first, (first - kCoarseBias) * (1 << kCoarseBits));
      refill(uint32_t(entry & 0x7fff) * (state_ >> kProbabilityBits) + uint32_t(slot - start));
      tokens[lane] = entry >> 25;
    }
    return load(tokens);
  }

  INLINE Ints bits(int, Ints count) {
    int32_t bits[kWidth];
    for (int lane = 0; lane < kWidth; ++lane) {
      bits[lane] = int32_t(state_ & ((1u << count[lane]) - 1));
      refill(state_ >> count[lane]);
    }
    return load(bits);
  }

  const uint16_t* next() const { return next_; }
  bool at_rest() const { return state_ == kStateFloor; }

 private:
  INLINE void refill(uint32_t value) { state_ = value < kStateFloor ? value << 16 | *next_++ : value; }

  uint32_t state_;
  const uint16_t* next_;
  const int32_t* entries_;
};

// Turns tokens into residuals by reading the bits that go with them.
template <int kVectors, class Reader>
INLINE void read_low_bits(Reader& reader, const Forecast* forecasts, int escape_bits, Ints* tokens) {
  Ints counts[kVectors], sizes[kVectors], long_reads{};
  UNROLLED for (int v = 0; v < kVectors; ++v) {
    const Ints size = abs(tokens[v]), escaped = size == kEscape;
    const Ints lead = select(size > kDirect, ((size - 1) & 1) + 2, size - 1) & ~escaped;
    counts[v] = select(escaped, splat(escape_bits), token_bits(size) + forecasts[v].shift) & (size > 0);
    sizes[v] = Ints(Uints(lead) << Uints(counts[v])) + 1 + reader.bits(v, min(counts[v], splat(16)));
    long_reads |= counts[v] > 16;
  }
  if (any(long_reads))
    UNROLLED for (int v = 0; v < kVectors; ++v)
      sizes[v] += reader.bits(v, max(counts[v], splat(16)) - 16) << 16;
  UNROLLED for (int v = 0; v < kVectors; ++v) tokens[v] = negate_where(tokens[v] >> 31, sizes[v]);
}

template <int kVectors, int kStates>
void decode_series(const Band& band, const Schedule& schedule, const BlockRecord& record,
                   const uint16_t* words, const int32_t* entries, const int32_t* holes,
                   Workspace& workspace, int32_t* series) {
  Wavefront<kVectors> model(band, schedule, int32_t(record.seed), holes, workspace);
  RansReader<kStates> reader(words, entries);
  const uint16_t* const end = words + record.words;
  const int escape_bits = band.escape_bits(), steps = schedule.steps;
  const int32_t low = band.low;
  Uints furthest{};
  for (int step = 0; step < steps && reader.next() <= end; ++step) {
    Forecast forecasts[kVectors];
    Ints residuals[kVectors], values[kVectors], longest{};
    model.predict(step, forecasts);
    UNROLLED for (int v = 0; v < kVectors; ++v) {
      residuals[v] = reader.token(v, forecasts[v].context, forecasts[v].coded);
      longest = max(longest, abs(residuals[v]) + forecasts[v].shift * kDirect * 2);
    }
    if (any(longest > kDirect)) read_low_bits<kVectors>(reader, forecasts, escape_bits, residuals);
    UNROLLED for (int v = 0; v < kVectors; ++v) {
      values[v] = forecasts[v].prediction + negate_where(forecasts[v].flip, residuals[v]);
      const Uints height = Uints(values[v] - low);
      furthest = height > furthest ? height : furthest;
    }
    model.record(forecasts, values, residuals);
    if (step % kWidth == kWidth - 1 || step == steps - 1) model.unskew(step, series);
  }
  if (reader.next() != end || !reader.at_rest()) throw Corrupt("a block does not end where it should");
  if (any(furthest > band.span())) throw Corrupt("a block holds a value outside its band's range");
}

void unpack_series(const Band& band, const Schedule& schedule, const uint16_t* words,
                   int32_t* series) {
  const int bits = band.packed_bits();
  const uint64_t mask = (uint64_t(1) << bits) - 1;
  uint64_t position = 0, furthest = 0;
  schedule.each_row([&](int, int, int, int length, int place) {
    for (int i = 0; i < length; ++i, position += bits) {
      const uint64_t height = load<uint64_t>(words + position / 16) >> position % 16 & mask;
      furthest = std::max(furthest, height);
      series[place + i] = band.low + int32_t(height);
    }
  });
  if (furthest > band.span()) throw Corrupt("a block holds a value outside its band's range");
}

}  // namespace

void decode_blocks(const Band& band, const int32_t* entries, const uint8_t* payload,
                   int64_t payload_bytes, const BlockRecord* index, const Index& start,
                   Cells<const uint8_t> holes, Quantiser quantiser, Cells<int32_t> out) {
  Workspace workspace;
  Scratch<uint16_t> padded;
  band.blocks.each_touching(start, out.shape, [&](int64_t number, Index origin) {
    const BlockRecord& record = index[number];
    const Index extent = band.blocks.extent(origin);
    const Schedule schedule(band.layout(), extent);
    for (int axis = 0; axis < 4; ++axis) {
      origin[axis] -= start[axis];
      if (holes && (origin[axis] < 0 || origin[axis] + extent[axis] > holes.shape[axis]))
        throw std::invalid_argument("holes must cover whole blocks");
    }

    int32_t* series = nullptr;
    if (record.words) {
      if (record.start < 0 || record.words < 0 || record.start + 2 * record.words > payload_bytes)
        throw Corrupt("a block lies outside the payload");
      if (record.states ? record.words < 2 * record.states : record.words != packed_words(band, schedule))
        throw Corrupt("a block has an impossible size");
      uint16_t* words = padded.reserve(record.words + kOverrun);
      std::memcpy(words, payload + record.start, 2 * record.words);
      std::fill_n(words + record.words, kOverrun, 0);
      series = workspace.series.reserve(kLanes * schedule.series_stride());
      if (!record.states) unpack_series(band, schedule, words, series);
      else with_vectors(schedule, [&](auto vectors) {
        const auto decode = record.states == 32   ? decode_series<vectors, 32>
                            : record.states == 16 ? decode_series<vectors, 16>
                            : record.states == 8  ? decode_series<vectors, 8>
                                                  : decode_series<vectors, 1>;
        decode(band, schedule, record, words, entries, skew_holes(schedule, holes, origin, workspace),
               workspace, series);
      });
    }

    schedule.each_row([&, quantiser](int dz, int dy, int dx, int length, int place) {
      const int64_t z = origin[1] + dz, y = origin[2] + dy, x = origin[3] + dx;
      const int64_t first = std::max<int64_t>(x, 0);
      const int64_t count = std::min(x + length, out.shape[3]) - first;
      if (z < 0 || z >= out.shape[1] || y < 0 || y >= out.shape[2] || count <= 0) return;
      int32_t* __restrict row = out.row(origin[0], z, y) + first;
      if (!series) return void(std::fill_n(row, count, quantiser.restore(int32_t(record.seed))));
      const int32_t* __restrict values = series + place + (first - x);
      for (int64_t i = 0; i < count; ++i) row[i] = quantiser.restore(values[i]);
    });
  });
}

}  // namespace BOUNDPACK_ISA
