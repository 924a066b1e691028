// Decodes blocks by asking a program which symbol each slot belongs to.
#include "block_output.hpp"
#include "program_blocks.hpp"
#include "rans.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

class BlockDecoder final : public Visitor {
 public:
  BlockDecoder(const Band& band, const Schedule& schedule, const BlockRecord& record,
               const uint16_t* words, Walk& walk, const Index& origin, Quantiser quantiser,
               Cells<int32_t> out)
      : band_(band),
        schedule_(schedule),
        states_(int(record.states)),
        end_(words + record.words),
        reader_(words, states_, nullptr),
        walk_(walk),
        program_(walk.program()),
        origin_(origin),
        quantiser_(quantiser),
        out_(out) {}

  void visit(const LaneRow& coded, LaneRow& values) override {
    if (reader_.next() > end_) throw Corrupt(kBadEnd);
    program_.run_early();
    LaneRow slots, asked, counts, some, bits;
    if (states_ > 1 && states_ >= schedule_.lanes)
      read_at_once(coded, slots);
    else
      read_in_turns(coded, slots);

    Ints longest{}, outside{};
    EACH(v, kRowVectors) {
      asked[v] = coded[v] & (slots[v] != 0);
      counts[v] = select(asked[v], program_.output(kBits)[v] & 31, coded[v] & band_.packed_bits());
      values[v] = select(asked[v], program_.input(kPrediction)[v] + program_.output(kBase)[v],
                         splat(band_.low));
      longest = max(longest, counts[v]);
      some[v] = min(counts[v], splat(16));
    }
    if (nonzero(longest)) {
      reader_.read_bits(some, bits);
      EACH(v, kRowVectors) values[v] += bits[v], counts[v] -= some[v];
    }
    if (any(longest > 16)) {
      reader_.read_bits(counts, bits);
      EACH(v, kRowVectors) values[v] += bits[v] << 16;
    }
    EACH(v, kRowVectors) outside |= Uints(values[v] - band_.low) > band_.span();
    if (any(outside)) throw Corrupt(kOutOfRange);
    walk_.remember(asked);
  }

  void batch_done(int64_t batch, const int32_t* series) override {
    const Quantiser quantiser = quantiser_;
    if (batch < 0 || batch >= out_.shape[0]) return;
    deliver(schedule_, {batch, origin_[1], origin_[2], origin_[3]}, out_,
            [=](int64_t place, int64_t count, int32_t* row) {
              cover_run(
                  count,
                  [=](int64_t i) { store(row + i, restored(quantiser, load(series + place + i))); },
                  [=](int64_t i) { row[i] = restored(quantiser, series[place + i]); });
            });
  }

  void check_end() const {
    if (reader_.next() != end_ || !reader_.finished()) throw Corrupt(kBadEnd);
  }

 private:
  static constexpr const char* kBadSymbol = "a program's symbol does not hold its slot";

  void read_at_once(const LaneRow& coded, LaneRow& slots) {
    EACH(v, kRowVectors) program_.input(kSlot)[v] = slots[v] = reader_.slots(v);
    program_.run_late();
    LaneRow starts, sizes;
    Ints wrong{};
    EACH(v, kRowVectors) {
      const Ints start = program_.output(kStart)[v], end = program_.output(kEnd)[v];
      const Ints asked = coded[v] & (slots[v] != 0);
      wrong |= asked & ((start < 1) | (start > slots[v]) | (end <= slots[v]) | (end > kSlots));
      starts[v] = start & asked;
      sizes[v] = select(asked, end - start, select(coded[v], splat(1), splat(kSlots)));
    }
    if (any(wrong)) throw Corrupt(kBadSymbol);
    reader_.take_symbols(starts, sizes);
  }

  // A lane's slot is known only once the lanes that share its state have had their turn. So all
  // first ask about the middle slot, and ask again only if theirs is not in that symbol.
  void read_in_turns(const LaneRow& coded, LaneRow& slots) {
    auto lanes = [](const LaneRow& row) { return reinterpret_cast<const int32_t*>(row); };
    const int32_t *starts = lanes(program_.output(kStart)), *ends = lanes(program_.output(kEnd));
    alignas(32) int32_t asked[kLanes], found[kLanes] = {};
    std::fill_n(asked, kLanes, schedule_.lanes > 1 ? kSlots / 2 : reader_.slot(0));
    auto ask = [&] {
      std::memcpy(program_.input(kSlot), asked, sizeof asked), program_.run_late();
    };
    auto holds = [&](int lane) { return starts[lane] <= found[lane] && found[lane] < ends[lane]; };
    ask();
    for (int first = 0; first < schedule_.lanes; first += states_) {
      bool missed = false;
      for (int lane = first; lane < first + states_; ++lane) {
        found[lane] = reader_.slot(lane) & lanes(coded)[lane];
        if (found[lane] && !holds(lane)) asked[lane] = found[lane], missed = true;
      }
      if (missed) ask();
      for (int lane = first; lane < first + states_; ++lane) {
        if (found[lane] && !(holds(lane) && starts[lane] > 0 && ends[lane] <= kSlots))
          throw Corrupt(kBadSymbol);
        if (found[lane])
          reader_.take_symbol(lane, starts[lane], ends[lane] - starts[lane]);
        else if (lanes(coded)[lane])
          reader_.take_symbol(lane, 0, 1);
      }
    }
    std::memcpy(slots, found, sizeof found);
  }

  const Band& band_;
  const Schedule& schedule_;
  const int states_;
  const uint16_t* const end_;
  RansReader<kRowVectors> reader_;
  Walk& walk_;
  Evaluator& program_;
  const Index origin_;
  const Quantiser quantiser_;
  const Cells<int32_t> out_;
};

}  // namespace

void Runnable::decode_blocks(const Band& coded, BatchWeights weights, const uint8_t* payload,
                             int64_t payload_bytes, const BlockRecord* index, const Index& start,
                             Cells<const uint8_t> holes, Quantiser quantiser,
                             Cells<int32_t> out) const {
  const ProgramBand learned{coded, *this, weights};
  const Band& band = learned.band;
  Walk walk(learned, {}, holes);
  Scratch word_memory;
  each_coded_block(band, index, start, holes, quantiser, out,
                   [&](const BlockRecord& record, const Schedule& schedule, const Index& origin,
                       const Index& extent) {
                     if (!record.states) throw Corrupt("a program's block has no states");
                     const uint16_t* words =
                         padded_words(band, schedule, record, payload, payload_bytes, word_memory);
                     BlockDecoder decoder(band, schedule, record, words, walk, origin, quantiser,
                                          out);
                     walk.run(origin, extent, int32_t(record.seed), decoder);
                     decoder.check_end();
                   });
}

}  // namespace bpk::BOUNDPACK_ISA
