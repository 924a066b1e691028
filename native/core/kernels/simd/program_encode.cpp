// Encodes blocks with nothing but the program that decodes them. A symbol with later slots must
// have larger values, so each cell's symbol is found by bisecting the slots.
#include "program_blocks.hpp"
#include "rans.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

constexpr int32_t kEscapeCode = 1;  // slot 0 alone

struct Step {
  LaneRow codes, counts, bits;
};

class SymbolFinder final : public Visitor {
 public:
  SymbolFinder(const Band& band, Walk& walk) : band_(band), walk_(walk) {}

  std::vector<Step> steps;

  void visit(const LaneRow& coded, LaneRow& values) override {
    Evaluator& program = walk_.program();
    program.run_early();
    Step& step = steps.emplace_back();
    LaneRow firsts, ends, waiting, found = {};
    EACH(v, kRowVectors) {
      firsts[v] = splat(1), ends[v] = splat(kSlots), waiting[v] = coded[v];
      program.input(kSlot)[v] = splat(kSlots / 2);
      step.codes[v] = select(coded[v], splat(kEscapeCode), splat(kIdleCode));
      step.counts[v] = coded[v] & band_.packed_bits();
      step.bits[v] = values[v] - band_.low;
    }
    // A lane that is done keeps its slot, so the last run leaves every lane's memory.
    for (Ints more = splat(-1); any(more);) {
      program.run_late();
      more = Ints{};
      EACH(v, kRowVectors) {
        const Ints slot = program.input(kSlot)[v], count = program.output(kBits)[v] & 31;
        const Ints start = program.output(kStart)[v], end = program.output(kEnd)[v];
        const Ints base = program.output(kBase)[v];
        const Ints residual = values[v] - program.input(kPrediction)[v];
        const Ints lower = residual < base;
        const Ints hit = waiting[v] & ~lower & (Uints(residual - base) >> Uints(count) == 0);
        if (any(waiting[v] & ((start < 1) | (start > slot) | (end <= slot) | (end > kSlots))))
          throw std::invalid_argument(
              "the model's program gives a symbol that does not hold its slot: it must keep "
              "1 <= start <= slot < end <= 32768");
        step.codes[v] = select(hit, Ints(Uints(start) << 16) + (end - start), step.codes[v]);
        step.counts[v] = select(hit, count, step.counts[v]);
        step.bits[v] = select(hit, residual - base, step.bits[v]);
        found[v] |= hit;
        firsts[v] = select(lower, firsts[v], end), ends[v] = select(lower, start, ends[v]);
        more |= waiting[v] &= ~hit & (firsts[v] < ends[v]);
        guesses_[v] = select(waiting[v], (firsts[v] + ends[v]) >> 1, slot);
      }
      if (any(more))
        EACH(v, kRowVectors) program.input(kSlot)[v] = guesses_[v];
    }
    walk_.remember(found);
  }

  // Returns where the words start.
  uint16_t* write(int states, uint16_t* end) const {
    RansWriter<kRowVectors> writer(end, states);
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      LaneRow some, rest, high;
      Ints longest{};
      EACH(v, kRowVectors) {
        longest = max(longest, step->counts[v]);
        some[v] = min(step->counts[v], splat(16));
        rest[v] = step->counts[v] - some[v], high[v] = step->bits[v] >> 16;
      }
      if (any(longest > 16)) writer.write_bits(high, rest);
      if (nonzero(longest)) writer.write_bits(step->bits, some);
      writer.write_codes(step->codes);
    }
    return writer.finish();
  }

 private:
  const Band& band_;
  Walk& walk_;
  LaneRow guesses_;
};

class Observer final : public Visitor {
 public:
  Observer(Walk& walk, int outputs, uint32_t seed) : walk_(walk), outputs_(outputs) {
    EACH(v, kRowVectors)
      for (int i = 0; i < kWidth; ++i)
        random_[v][i] = int32_t(seed = seed * 0x2c9277b5 + 0xac564b05);
  }

  std::vector<int32_t> kept;

  void visit(const LaneRow& coded, LaneRow& values) override {
    Evaluator& program = walk_.program();
    EACH(v, kRowVectors) {
      random_[v] = random_[v] * 1664525 + 1013904223;
      program.input(kSlot)[v] = Ints(Uints(random_[v]) >> 17);
      const Ints residual = values[v] - program.input(kPrediction)[v];
      program.input(kResidual)[v] =
          min(max(residual, splat(-kMaxDifference)), splat(kMaxDifference));
    }
    program.run_early();
    for (int v = 0; v < kRowVectors; ++v) {
      const Ints wanted = coded[v] & (program.output(0)[v] != 0);
      for (int i = 0; any(wanted) && i < kWidth; ++i)
        for (int output = 0; wanted[i] && output < outputs_; ++output)
          kept.push_back(program.output(output)[v][i]);
    }
    walk_.remember(coded);
  }

 private:
  Walk& walk_;
  const int outputs_;
  LaneRow random_;
};

int choose_states(ProgramStateRule rule, int lanes, int64_t steps, int64_t bytes) {
  constexpr int kStateBytes = 3;
  int states = 1;
  for (int more : {8, 16, 32}) {
    const bool slow = steps * (ceil_div(lanes, 2 * states) + 5) > rule.most_trips;
    if (states < lanes && (slow || more * kStateBytes * rule.share <= bytes)) states = more;
  }
  return states;
}

}  // namespace

std::vector<uint16_t> Runnable::encode_blocks(const Band& coded, BatchWeights weights,
                                              ProgramStateRule rule, Cells<const int32_t> values,
                                              Cells<const uint8_t> holes, int64_t first,
                                              int64_t stop, BlockRecord* index) const {
  const ProgramBand learned{coded, *this, weights};
  const Band& band = learned.band;
  Walk walk(learned, values, holes);
  SymbolFinder finder(band, walk);
  Scratch word_memory;
  std::vector<uint16_t> words;
  for (int64_t number = first; number < stop; ++number) {
    const Index origin = band.blocks.origin(number), extent = band.blocks.extent(origin);
    const Schedule schedule(band.layout(), extent);
    const auto [seed, varies] = find_seed(band, values, holes, origin, extent);
    BlockRecord& record = index[number] = {0, 0, 0, seed};
    if (!varies) continue;
    finder.steps.clear();
    walk.run(origin, extent, seed, finder);
    const size_t room = 3 * size_t(schedule.cells) * extent[0] + 2 * kLanes + kWidth;
    uint16_t* const end = word_memory.reserve<uint16_t>(room) + room;
    uint16_t* begin = finder.write(kLanes, end);
    record.states = choose_states(rule, schedule.lanes, extent[0] * schedule.steps,
                                  2 * (end - begin) - 3 * kLanes);
    if (record.states < kLanes) begin = finder.write(int(record.states), end);
    record.words = end - begin;
    words.insert(words.end(), begin, end);
  }
  return words;
}

std::vector<int32_t> Runnable::observe_block(const Band& coded, BatchWeights weights,
                                             Cells<const int32_t> values,
                                             Cells<const uint8_t> holes, int64_t number,
                                             uint32_t seed) const {
  const ProgramBand learned{coded, *this, weights};
  const Band& band = learned.band;
  const Index origin = band.blocks.origin(number), extent = band.blocks.extent(origin);
  Walk walk(learned, values, holes);
  Observer observer(walk, int(learned.program.outputs.size()), seed);
  if (const auto [first_value, varies] = find_seed(band, values, holes, origin, extent); varies)
    walk.run(origin, extent, first_value, observer);
  return std::move(observer.kept);
}

}  // namespace bpk::BOUNDPACK_ISA
