#include "network.hpp"

#include "program_blocks.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

constexpr int kMiddle = Network::kLogisticEntries / 2;
constexpr int32_t kMaxFeature = 1024, kMaxActivation = 2048;

INLINE Ints bulge(Ints fraction) { return multiply_pairs(fraction * 88, 256 - fraction) >> 16; }

// The number is below 2^24, so its float is exact.
INLINE Ints logarithm(Ints number) {
  const Ints straight = (float_bits(number) >> 15) - (127 << 8);
  return straight + bulge(straight & 255);
}

INLINE Ints power(Ints exponent) {
  const Ints fraction = exponent & 255;
  return (fraction - bulge(fraction) + 256) << (exponent >> 8) >> 8;
}

INLINE Ints pair(Ints low, Ints high, int32_t least, int32_t most) {
  return clamped_pair(low, high, (least & 0xffff) * 0x10001, most * 0x10001);
}

template <int kInputs>
INLINE void weigh(const Network::Unit<kInputs>& unit, const LaneRow* pairs, LaneRow& sum) {
  EACH(v, kRowVectors) sum[v] = splat(unit.bias);
#pragma GCC unroll 4
  for (int i = 0; i < kInputs / 2; ++i) {
    EACH(v, kRowVectors) sum[v] += multiply_pairs(pairs[i][v], splat(unit.pairs[i]));
    // Or the compiler would reorder the sums, and run out of registers.
    EACH(v, kRowVectors) keep_in_register(sum[v]);
  }
  EACH(v, kRowVectors) sum[v] >>= 8;
}

template <int kInputs>
NOINLINE void hidden_layer(const Network::Unit<kInputs>* units, const LaneRow* pairs,
                           LaneRow* out) {
  ROLLED(i, 0, Network::kUnits / 2) {
    LaneRow even, odd;
    weigh(units[2 * i], pairs, even);
    asm("" ::: "memory");  // likewise, the pairs are best loaded again
    weigh(units[2 * i + 1], pairs, odd);
    EACH(v, kRowVectors) out[i][v] = pair(even[v], odd[v], 0, kMaxActivation);
  }
}

class NetworkEvaluator final : public Evaluator {
 public:
  explicit NetworkEvaluator(const Network& network)
      : Evaluator(network.row_count, network.outputs), network_(network) {}

  void run_early() override {
    LaneRow features[Network::kFeatures / 2], hidden[2][Network::kUnits / 2];
    LaneRow answers[Network::kAnswers];
    ROLLED(v, 0, kRowVectors) find_scale(v);
    ROLLED(v, 0, kRowVectors) look_around(v, features);
    hidden_layer(network_.first, features, hidden[0]);
    hidden_layer(network_.second, hidden[0], hidden[1]);
    ROLLED(i, 0, Network::kAnswers) weigh(network_.last[i], hidden[1], answers[i]);
    ROLLED(v, 0, kRowVectors) place_mixture(v, answers);
    fresh_ = true;
  }

  // When lanes take turns, most vectors ask what they asked before.
  void run_late() override {
    int open[kRowVectors], count = 0;
    EACH(v, kRowVectors) {
      open[count] = v, count += fresh_ || nonzero(rows_[kSlot][v] ^ asked_[v]);
      asked_[v] = rows_[kSlot][v];
    }
    // In quiet stretches whole vectors are in the centre's bin, which takes two rounds and not six.
    if (fresh_ && (++steps_ % 64 == 0 || hope_ > 0)) {
      count = without_central(open);
      hope_ = std::clamp(hope_ + 2 * kRowVectors - 3 * count, 0, 16 * kRowVectors);
    }
    fresh_ = false;
    if (count) search(open, count);
  }

 private:
  INLINE LaneRow& result(int output) { return rows_[kResidual + output]; }

  INLINE Ints logistic(Ints index) const {
    return gather(network_.logistic, clamp(index + 1, 0, Network::kLogisticEntries));
  }

  INLINE void find_scale(int v) {
    auto size = [&](int i) { return abs(rows_[kErrors + i][v]); };
    const Ints near = (((size(0) + size(1)) * 2 + size(2) + size(3)) << 1) + size(2);
    scale_[v] = ((near + size(4) + size(5) + size(6)) >> 4) + 2;
    inverse_[v] = divide(Uints{} + (1u << 31), Uints(scale_[v]));
  }

  INLINE void look_around(int v, LaneRow* features) {
    auto in = [&](int input) { return rows_[input][v]; };
    auto size = [&](int i) { return abs(in(kErrors + i)); };
    const Ints scale = scale_[v], inverse = inverse_[v];
    auto eighths = [&](Ints value) { return multiply_high(value << 8, inverse); };
    auto units = [&](Ints value) { return multiply_high(value << 11, inverse); };
    auto put = [&](int i, Ints low, Ints high) {
      return features[i][v] = pair(low, high, -kMaxFeature, kMaxFeature);
    };
    ROLLED(i, 0, 6) put(i, units(in(kDifferences + 2 * i)), units(in(kDifferences + 2 * i + 1)));
    ROLLED(i, 0, 4) put(6 + i, eighths(in(kErrors + 2 * i)), eighths(in(kErrors + 2 * i + 1)));

    const Ints before = clamp(in(kMemory), 0, 16 * (8 * kMaxDifference + 4));
    result(kNextMemory)[v] = before + size(0) - (before >> 4);
    const Ints far = (size(7) + size(8) + size(9) + size(10) + size(11)) >> 3;
    const Ints most = splat(kMaxDifference), below = min(in(kBelow), most);
    auto sizes = [&](int i) { return abs(features[i][v] << 16 >> 16) + abs(features[i][v] >> 16); };
    auto same = [&](int i, int j) { return in(kDifferences + i) == in(kDifferences + j); };
    const Ints absent = in(kAbsent), earlier = eighths(in(kEarlier));
    log_scale_[v] = logarithm(scale);
    features[10][v] =
        pair((log_scale_[v] >> 1) - 512, clamp(eighths(far), 0, kMaxFeature), INT16_MIN, INT16_MAX);
    put(11, eighths(before >> 4), units(min(max(in(kPrediction), -most), most)));
    put(12, eighths(in(kFraction)), units(min(in(kAbove), most)));
    put(13, (logarithm(below * 8 + 1) >> 2) - 512,
        (logarithm(sizes(0) + sizes(1) + 64) >> 1) - 1024);
    put(14, (same(0, 1) + same(1, 2) + same(0, 3)) * -256,
        ((absent & 1) + (absent >> 1 & 1) + (absent >> 2 & 1)) << 8);
    put(15, earlier, abs(earlier));
  }

  INLINE void place_mixture(int v, const LaneRow* answers) {
    lean_[v] = clamp(rows_[kMemory + 1][v], -16 * kSlots, 16 * kSlots);
    spread_[v] = clamp(rows_[kMemory + 2][v], -16 * kSlots, 16 * kSlots);
    const Ints moved = lean_[v] * network_.lean_gain >> 19;
    const Ints widened = spread_[v] * network_.spread_gain >> 19;
    Ints positions[2], widths[2];
    EACH(c, 2) {
      const Ints mean = clamp(answers[2 * c][v] + moved, -2047, 2047);
      positions[c] = multiply_high(mean << 19, scale_[v] << 8) + rows_[kFraction][v] * 8;
      widths[c] = log_scale_[v] - clamp(answers[2 * c + 1][v] - widened, -2048, 2048);
    }
    const Ints share = logistic((answers[4][v] >> 2) + kMiddle), second = answers[4][v] >> 31;
    shares_[0][v] = share, shares_[1][v] = kSlots - 1 - share;
    centre_[v] = (select(second, positions[1], positions[0]) + 32) >> 6;
    shift_[v] = clamp((select(second, widths[1], widths[0]) - 896) >> 8, 0, 16);
    EACH(c, 2) {
      slopes_[c][v] = power(clamp((shift_[v] + 15) * 256 - widths[c], 0, 17 * 256 - 1));
      const Ints distance =
          clamp((positions[c] - centre_[v] * 64 + 32) >> shift_[v], -(1 << 18), 1 << 18);
      offsets_[c][v] =
          multiply_high(distance << 12, slopes_[c][v] << 14) - (64 * (kMiddle + 1) + 32);
    }
  }

  using Places = uint32_t[2][kWidth];

  // Finding all places before any look-up keeps those from waiting for their stores.
  INLINE void find_places(int v, Ints edge, Places& places) const {
    EACH(c, 2)
      store(places[c],
            clamp((edge * slopes_[c][v] - offsets_[c][v]) >> 6, 0, Network::kLogisticEntries));
  }

  INLINE Ints slots_before(int v, Places& places) const {
    auto part = [&](int c) {
      return multiply_pairs(look_up(network_.logistic, from_memory(places[c])), shares_[c][v]);
    };
    return ((part(0) + part(1)) >> 15) + 1;
  }

  // Answers the vectors that are all in the centre's bin, and lists and counts the others.
  NOINLINE int without_central(int* others) {
    alignas(32) Places places[kRowVectors][2];
    ROLLED(v, 0, kRowVectors)
      EACH(edge, 2) find_places(v, splat(edge), places[v][edge]);
    int count = 0;
    ROLLED(v, 0, kRowVectors) {
      const Ints start = slots_before(v, places[v][0]), end = slots_before(v, places[v][1]);
      if (any((asked_[v] < start) | (asked_[v] >= end)))
        others[count++] = v;
      else
        answer(v, splat(network_.bins[Network::kBins / 2]), start, end);
    }
    return count;
  }

  // Its loops stay rolled, so that the processor keeps them decoded.
  NOINLINE void search(const int* vectors, int count) {
    LaneRow symbols = {}, starts, ends;
    EACH(i, kRowVectors) starts[i] = splat(1), ends[i] = splat(kSlots);
    for (const auto& edges : network_.edges) {
      alignas(32) Places places[kRowVectors];
      const bool few = &edges < network_.edges + 4;
      ROLLED(i, 0, count)
        find_places(vectors[i], few ? pick<8>(edges, symbols[i]) : pick<32>(edges, symbols[i]),
                    places[i]);
      ROLLED(i, 0, count) {
        const Ints bound = slots_before(vectors[i], places[i]);
        const Ints earlier = (asked_[vectors[i]] - bound) >> 31;
        starts[i] = select(earlier, starts[i], bound), ends[i] = select(earlier, bound, ends[i]);
        symbols[i] += symbols[i] + earlier + 1;
      }
    }
    ROLLED(i, 0, count) answer(vectors[i], gather(network_.bins, symbols[i]), starts[i], ends[i]);
  }

  INLINE void answer(int v, Ints bin, Ints start, Ints end) {
    const Ints middle = start + end - (kSlots + 1);
    result(kStart)[v] = start, result(kEnd)[v] = end;
    result(kBase)[v] = (bin >> 4 << shift_[v]) + centre_[v];
    result(kBits)[v] = (bin & 15) + shift_[v];
    const Ints square = multiply_pairs(end - start, end - start) >> 11;
    const Ints third =
        Ints(((Uints(square) & 32767) * 10923 + 16384) >> 15) + (square >> 15) * 10923;
    const Ints outlying = (middle * middle >> 11) + third - 174763;
    result(kNextMemory + 1)[v] = lean_[v] + ((middle * 16 - lean_[v]) >> 6);
    result(kNextMemory + 2)[v] = spread_[v] + ((outlying - spread_[v]) >> 6);
  }

  const Network& network_;
  LaneRow scale_, inverse_, log_scale_, lean_, spread_, centre_, shift_, asked_;
  LaneRow shares_[2], slopes_[2], offsets_[2];
  bool fresh_ = true;
  int steps_ = 0, hope_ = 0;
};

template <int kInputs, size_t kCount>
void read_units(Network::Unit<kInputs> (&units)[kCount], const int32_t*& next) {
  for (auto& unit : units) {
    unit.bias = *next++ * 256;
    for (int32_t& pair : unit.pairs) pair = (next[0] & 0xffff) + next[1] * 0x10000, next += 2;
  }
}

}  // namespace

Network::Network(const int32_t* parameters, const int32_t* table, const int32_t* given_bins) {
  read_units(first, parameters), read_units(second, parameters), read_units(last, parameters);
  lean_gain = parameters[0], spread_gain = parameters[1];
  std::copy_n(table, kLogisticEntries, logistic + 1);
  std::copy_n(given_bins, kBins, bins);
  for (int round = 0; round < 6; ++round)
    for (int known = 0; known < 1 << round; ++known)
      edges[round][known] = bins[(2 * known + 1) << (5 - round)] >> 4;
  row_count = kResidual + kOutputs;
  for (int input = 0; input < kErrors + 12; ++input)
    if (input < kDifferences + 12 || input >= kErrors) inputs.push_back(input);
  for (int output = 0; output < kOutputs; ++output) outputs.push_back(kResidual + output);
}

std::unique_ptr<Evaluator> Network::start() const {
  return std::make_unique<NetworkEvaluator>(*this);
}

std::shared_ptr<const Program> load_network(const int32_t* parameters, const int32_t* logistic,
                                            const int32_t* bins) {
  return std::make_shared<Network>(parameters, logistic, bins);
}

}  // namespace bpk::BOUNDPACK_ISA
