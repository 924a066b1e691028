// Decodes blocks: constant, packed, or rANS-coded along the wavefront.
#include "block_output.hpp"
#include "rans.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

// Turns tokens into residuals by reading the bits that go with them.
template <int kInts>
INLINE void read_low_bits(RansReader<kInts>& reader, const Ints* shifts, int escape_bits,
                          Ints* tokens) {
  Ints counts[kInts], sizes[kInts], some[kInts], bits[kInts], long_reads{};
  EACH(i, kInts) {
    const Ints size = abs(tokens[i]);
    const Ints lead = select(size > kDirect, ((size - 1) & 1) + 2, size - 1) & (size != kEscape);
    counts[i] = raw_bits(size, shifts[i], escape_bits);
    sizes[i] = Ints(shifted_left(Uints(lead), counts[i])) + 1;
    some[i] = min(counts[i], splat(16));
    long_reads |= counts[i] > 16;
  }
  reader.read_bits(some, bits);
  EACH(i, kInts) sizes[i] += bits[i];
  if (any(long_reads)) {
    EACH(i, kInts) counts[i] -= some[i];
    reader.read_bits(counts, bits);
    EACH(i, kInts) sizes[i] += bits[i] << 16;
  }
  EACH(i, kInts) tokens[i] = negate_where(tokens[i] >> 31, sizes[i]);
}

template <class Model>
NOINLINE void decode_series(Model& __restrict model, const Band& band, int steps,
                            const BlockRecord& record, const uint16_t* words,
                            const int32_t* entries, typename Model::Word* series) {
  using Unsigned = typename Model::Words::Unsigned;
  constexpr int kVectors = Model::kVectors, kInts = Model::kInts;
  RansReader<kInts> reader(words, int(record.states), entries);
  const uint16_t* const end = words + record.words;
  const int escape_bits = band.escape_bits();
  const bool is_sparse = record.states == 8 && record.words * 16 < steps * kInts * kWidth / 3;
  Unsigned furthest{};
  for (int step = 0; step < steps && reader.next() <= end; ++step) {
    Ints lanes[kInts], tokens[kInts], flags{};
    model.enter(step);
    if (model.at_rest() && (Model::widen(model.coded, lanes), reader.read_zeros(lanes))) {
      model.record_rest();
    } else {
      model.predict();
      typename Model::Row residuals, values, tables;
      EACH(v, kVectors) tables[v] = model.context[v] * kEntryStride;
      Model::widen(tables, lanes);
      is_sparse ? reader.read_sparse_entries(lanes, tokens) : reader.read_entries(lanes, tokens);
      EACH(i, kInts) flags |= tokens[i], tokens[i] >>= 26;
      const bool has_bits = nonzero(flags & kHasBits);
      if (has_bits) model.shifts(lanes), read_low_bits(reader, lanes, escape_bits, tokens);
      Model::narrow(tokens, residuals);
      EACH(v, kVectors) values[v] = model.prediction[v] + negate_where(model.flip[v], residuals[v]);
      EACH(v, kVectors) furthest = max(furthest, Unsigned(values[v] - model.low));
      if (has_bits) model.cap(residuals);
      model.record(values, residuals);
    }
    model.unskew(step, series);
  }
  if (reader.next() != end || !reader.finished()) throw Corrupt(kBadEnd);
  if (nonzero(Ints(furthest > Unsigned(model.high - model.low)))) throw Corrupt(kOutOfRange);
}

template <class Word>
void unpack_series(const Band& band, const Schedule& schedule, const uint16_t* words,
                   int32_t offset, Word* series) {
  const int bits = band.packed_bits();
  const uint64_t mask = (uint64_t(1) << bits) - 1;
  const int32_t low = band.low - offset;
  uint64_t position = 0, furthest = 0;
  schedule.each_row([&](int, int, int, int length, int place) {
    Word* __restrict row = series + place;
    for (int i = 0; i < length; ++i, position += bits) {
      const uint64_t height = load<uint64_t>(words + position / 16) >> position % 16 & mask;
      furthest = std::max(furthest, height);
      row[i] = Word(low + int32_t(height));
    }
  });
  if (furthest > band.span()) throw Corrupt(kOutOfRange);
}

}  // namespace

void decode_blocks(const Band& band, const int32_t* entries, const uint8_t* payload,
                   int64_t payload_bytes, const BlockRecord* index, const Index& start,
                   Cells<const uint8_t> holes, Quantiser quantiser, Cells<int32_t> out) {
  Workspace workspace;
  Scratch word_memory;
  auto decode = [&](const BlockRecord& record, const Schedule& schedule, const Index& origin,
                    const Index&) {
    const uint16_t* words =
        padded_words(band, schedule, record, payload, payload_bytes, word_memory);
    with_words(band, [&](auto kind, int32_t offset) {
      using Words = decltype(kind);
      using Word = typename Words::Word;
      Word* series = workspace.series.reserve<Word>(kLanes * schedule.series_stride());
      if (!record.states)
        unpack_series(band, schedule, words, offset, series);
      else
        with_wavefront<Words>(
            band, schedule, offset, int32_t(record.seed),
            skew_holes<Word>(schedule, holes, origin, workspace), workspace, [&](auto&& model) {
              decode_series(model, band, schedule.steps, record, words, entries, series);
            });
      auto deliver_as = [&](auto restore) {
        deliver(schedule, origin, out, [=](int64_t place, int64_t count, int32_t* row) {
          cover_run(
              count,
              [=](int64_t i) {
                store(row + i, restore(Words::load_ints(series + place + i) + offset));
              },
              [=](int64_t i) { row[i] = restore(series[place + i] + offset); });
        });
      };
      if (quantiser.step == 1 && !quantiser.bias)
        deliver_as([](auto values) { return values; });
      else
        deliver_as([quantiser](auto values) { return restored(quantiser, values); });
    });
  };
  each_coded_block(band, index, start, holes, quantiser, out, decode);
}

}  // namespace bpk::BOUNDPACK_ISA
