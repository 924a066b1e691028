// The block coder's model, shared by encoder and decoder: a step at a time, it predicts one cell
// in each lane from the cells before it.
#pragma once

#include "block.hpp"
#include "words.hpp"

namespace bpk::BOUNDPACK_ISA {

// A series holds one row of words per lane, indexed by step.
struct Workspace {
  Scratch history, edges, borders, series, hole_series;
};

// Runs body(words, offset) with the narrowest words that hold the band's values less `offset`.
template <class Body>
void with_words([[maybe_unused]] const Band& band, Body body) {
#ifdef BOUNDPACK_SHORT_WORDS
  constexpr int32_t kReach = 1 << 12;  // so that eighths fit
  int64_t positive = 0, negative = 0;
  for (const Tap& tap : band.taps) (tap.weight > 0 ? positive : negative) += std::abs(tap.weight);
  const int32_t offset = !band.anchored ? 0 : band.span() < kReach ? band.low : band.low + kReach;
  if (band.narrow() && band.low - offset >= -kReach && band.high - offset < kReach &&
      std::max(positive, negative + (band.anchored << band.fraction_bits())) <= INT16_MAX)
    return body(ShortWords(), offset);
#endif
  body(LongWords(), 0);
}

// The holes of the block at `origin` as a series of masks, or null if it has none.
template <class Word>
const Word* skew_holes(const Schedule& schedule, Cells<const uint8_t> holes, const Index& origin,
                       Workspace& workspace) {
  if (!holes) return nullptr;
  Word* series = workspace.hole_series.reserve<Word>(kLanes * schedule.series_stride());
  Word found = 0;
  schedule.each_row([&](int z, int y, int x, int length, int place) {
    const uint8_t* __restrict row =
        holes.row(origin[0], origin[1] + z, origin[2] + y) + origin[3] + x;
    Word* __restrict masks = series + place;
    Word seen = 0;
    for (int i = 0; i < length; ++i) seen |= masks[i] = row[i] ? -1 : 0;
    found |= seen;
  });
  return found ? series : nullptr;
}

// History is a ring of rows, one per step, so that a tap is one load for a vector of lanes.
// Cells outside the block read as zero there; the border table makes up for that.
template <class WordKind, int kLaneCount, bool kAnchored, bool kHoles>
class Wavefront {
 public:
  using Words = WordKind;
  using Word = typename Words::Word;
  using Vector = typename Words::Vector;
  static constexpr int kCount = Words::kCount, kVectors = kLaneCount / kCount,
                       kInts = kLaneCount / kWidth;
  using Row = Vector[kVectors];

  // Set by enter(). Masks: the lane is at a cell; and that cell is no hole.
  Row inside, coded;
  // Set by predict(). `flip` masks the lanes whose exact prediction lies below the rounded one.
  // Lanes with nothing to code get kIdleContext.
  Row prediction, flip, context;
  const Vector low, high;

  // Values, the seed among them, are taken less `offset`.
  Wavefront(const Band& band, const Schedule& schedule, int32_t offset, int32_t seed,
            const Word* holes, Workspace& workspace)
      : low(all(band.low - offset)),
        high(all(band.high - offset)),
        cap_(all(band.residual_cap())),
        unity_(all(1 << band.fraction_bits())),
        least_eighths_(low * 8),
        most_eighths_(high * 8 - 1),
        schedule_(schedule),
        holes_(holes),
        stride_(schedule.series_stride()),
        volume_(schedule.layout == Layout::kVolume),
        to_eighths_(band.fraction_bits() - 3) {
    ring_rows_ = volume_ ? int(ceil_div(schedule.period + 8, 8)) * 8 : 32;
    margin_rows_ = schedule.layout == Layout::kLine ? 16 : 8;
    const int rows = margin_rows_ + ring_rows_ + kRowsAhead + 1;
    history_ = workspace.history.zeros<Word>(rows * kRow) + margin_rows_ * kRow + kCount;
    back_ = volume_ ? ring_rows_ - schedule.period : 0;
    if (schedule.layout == Layout::kSheet && schedule.rows > kLanes) {
      edge_count_ = schedule.period - kSkew * kLanes + 1;
      edges_ = workspace.edges.zeros<Vector>(2 * edge_count_);
    }
    place_taps(band, -1);
    back_taps_ = tap_count_;
    place_taps(band, 0);
    for (const Tap& tap : band.taps)
      if (!tap.dz && kSkew * tap.dy + tap.dx == -1) latest_[tap.dy < 0] = tap.weight;
    latest_weights_ = splat(word_of(latest_[0], latest_[1]));
    corner_[0] = Word(kAnchored ? seed - offset : 0);
    noise_seen_ = low[0] <= 0 && high[0] >= 0 ? rows_read(band) : ~uint64_t(0);
    noise_ = kNeverQuiet | (corner_[0] != 0);
    first_end_ = *std::min_element(schedule.end, schedule.end + schedule.lanes);
    fill_borders(band, workspace);
  }

  INLINE static Vector all(int32_t value) { return Vector{} + Word(value); }
  INLINE static Vector at(const Word* row, int v) { return load<Vector>(row + v * kCount); }

  INLINE static void widen(const Row& words, Ints* ints) {
    EACH(v, kVectors) Words::widen(words[v], ints + v * kCount / kWidth);
  }
  INLINE static void narrow(const Ints* ints, Row& words) {
    EACH(v, kVectors) words[v] = Words::narrow(ints + v * kCount / kWidth);
  }

  // This step's row of a series. Call it at every step, with the same `rows`.
  INLINE const Word* skewed(const Word* series, int step, Word* rows) const {
    if (step % Words::kSteps == 0)
      for (int v = 0; v < kVectors; ++v)
        Words::skew(series + v * kCount * stride_ + step, stride_, rows + v * kCount, kLanes);
    return rows + step % Words::kSteps * kLanes;
  }

  INLINE void enter(int step) {
    EACH(v, kVectors) inside[v] = at(border_, v) > 0;
    if (step >= first_end_) {
      Ints running[kInts];
      EACH(i, kInts) running[i] = load(schedule_.end + i * kWidth) > step;
      narrow(running, coded);
      EACH(v, kVectors) inside[v] &= coded[v];
    }
    const Word* holes = kHoles ? skewed(holes_, step, hole_rows_) : nullptr;
    EACH(v, kVectors) coded[v] = kHoles ? inside[v] & ~at(holes, v) : inside[v];
  }

  // Whether all that `predict` would read is zero. It would then give zero, in context zero.
  INLINE bool at_rest() const { return !(noise_ & noise_seen_); }

  // Leaves the floor of the prediction, and its eighths in the low bits of `eighths`.
  INLINE void predict_floor(Row& eighths) {
    const Word *now = history_ + now_ * kRow, *back = history_ + back_ * kRow;
    if (kAnchored)
      EACH(v, kVectors) {
        const Vector north = at(now + offset(-1, 0), v) + (v ? Vector{} : corner_);
        anchor_[v] = at(now + offset(0, -1), v) + (north & (at(border_, v) == kAtFirstCell));
      }
    if constexpr (sizeof(Word) == 2)
      predict_short(now, back, eighths);
    else
      predict_long(now, back, eighths);
  }

  // A tap's values, and what was recorded beside them.
  INLINE std::pair<const Word*, const Word*> neighbour(const Offset& tap) const {
    const Word* row = history_ + (tap.dz ? back_ : now_) * kRow + offset(tap.dy, tap.dx);
    return {row, row + kMagnitudes};
  }

  INLINE void predict() {
    const Word *now = history_ + now_ * kRow, *back = history_ + back_ * kRow;
    Row levels, eighths;
    predict_floor(eighths);
    estimate_scales(now + kMagnitudes, back + kMagnitudes);
    // Two levels per octave. The tenth octave's levels serve all higher ones too.
    EACH(v, kVectors) half_octaves_[v] = Words::half_octaves(scale_[v] + 2) - 2;
    EACH(v, kVectors)
      levels[v] = min(half_octaves_[v], (half_octaves_[v] & 1) + kShiftedContext / 4);
    EACH(v, kVectors) flip[v] = (eighths[v] & 4) == 4;
    EACH(v, kVectors) prediction[v] -= flip[v];
    EACH(v, kVectors) fraction_[v] = (eighths[v] ^ flip[v]) & 3;
    EACH(v, kVectors) context[v] = levels[v] * 4 + (fraction_[v] & (levels[v] < kFractionLevels));
    EACH(v, kVectors) context[v] = max(context[v], ~coded[v] & kIdleContext);
  }

  // How many of a residual's low bits bypass the tables.
  INLINE void shifts(Ints* ints) const {
    Row words;
    EACH(v, kVectors) words[v] = max(half_octaves_[v] >> 1, all(8)) - 8;
    widen(words, ints);
  }

  // Residuals beyond the direct tokens must pass through here before `record`.
  INLINE void cap(Row& residuals) const {
    EACH(v, kVectors) residuals[v] = max(min(residuals[v], cap_), -cap_);
  }

  // Only the coded lanes count.
  INLINE void record(const Row& values, const Row& residuals) {
    Row kept, magnitudes;
    EACH(v, kVectors) {
      kept[v] = values[v], magnitudes[v] = abs(residuals[v] * 8 - fraction_[v]);
      if (kHoles) {
        kept[v] = coded[v] < 0 ? kept[v] : anchor_[v];
        magnitudes[v] =
            coded[v] < 0 ? magnitudes[v] : Vector(typename Words::Unsigned(scale_[v]) >> 4);
      }
      kept[v] &= inside[v], magnitudes[v] &= inside[v];
    }
    advance(kept, magnitudes);
  }

  // Instead of `record`, with any words in the magnitudes' place.
  INLINE void record_notes(Row& values, Row& notes) {
    EACH(v, kVectors) {
      if (kHoles) values[v] = coded[v] < 0 ? values[v] : anchor_[v];
      values[v] &= inside[v], notes[v] &= coded[v];
    }
    advance(values, notes);
  }

  // For a step at rest whose residuals are all zero.
  INLINE void record_rest() { advance(Row{}, Row{}); }

  // Moves recorded values into a series. Call it after every step.
  INLINE void unskew(int step, Word* series) const {
    constexpr int kSteps = Words::kSteps;
    if (step % kSteps != kSteps - 1 && step != schedule_.steps - 1) return;
    const Word* rows = history_ + ((now_ ? now_ : ring_rows_) - 1) / kSteps * kSteps * kRow;
    for (int v = 0; v < kVectors; ++v)
      Words::unskew(rows + v * kCount, kRow, series + v * kCount * stride_ + step / kSteps * kSteps,
                    stride_);
  }

 private:
  // A row is ghost lanes, values, ghost lanes, magnitudes. Ghosts stand for the rows above lane 0.
  static constexpr int kMagnitudes = kCount + kLanes;
  static constexpr int kRow = 2 * kMagnitudes;
  static constexpr int kRowsAhead = 3;  // of the cell behind, that a tap may read
  static constexpr int kTapsAtOnce = 4 / sizeof(Word);
  // A row of the border table is each lane's place, then the sum of its taps inside the block.
  static constexpr int kBorderRow = (1 + kAnchored) * kLanes;
  static constexpr Word kAtCell = 1, kAtFirstCell = 2;

  static constexpr uint64_t kBackNoise = uint64_t(1) << 32, kNeverQuiet = uint64_t(1) << 63;

  struct PlacedTaps {
    Ints weights;
    int offsets[2];
  };

  INLINE static constexpr int offset(int dy, int dx) { return (kSkew * dy + dx) * kRow + dy; }

  // As bits of `noise_`: those of the scales' neighbours and of the taps.
  uint64_t rows_read(const Band& band) const {
    int recent = volume_ ? 3 : schedule_.layout == Layout::kSheet ? 4 : 11;
    uint64_t behind = 0b111 << (kRowsAhead - 2);
    for (const Tap& tap : band.taps) {
      const int ahead = kSkew * tap.dy + tap.dx;
      if (tap.dz)
        behind |= uint64_t(1) << (kRowsAhead - ahead);
      else
        recent = std::max(recent, -ahead);
    }
    return behind * kBackNoise | ((uint64_t(1) << recent) - 1);
  }

  // The oldest first: their loads need not wait for the last step.
  void place_taps(const Band& band, int dz) {
    std::pair<int, int32_t> sorted[kMaxTaps + 1];
    int count = 0;
    for (const Tap& tap : band.taps)
      if (tap.dz == dz && (dz || kSkew * tap.dy + tap.dx < -1))
        sorted[count++] = {offset(tap.dy, tap.dx), tap.weight};
    if (count % kTapsAtOnce) sorted[count++] = {offset(-2, -2), 0};
    std::sort(sorted, sorted + count);
    for (const auto* tap = sorted; tap != sorted + count; tap += kTapsAtOnce) {
      const auto second = tap[kTapsAtOnce - 1];
      const int32_t weights =
          kTapsAtOnce == 1 ? tap->second : (tap->second & 0xffff) + second.second * 0x10000;
      taps_[tap_count_++] = {splat(weights), {tap->first, second.first}};
    }
  }

  template <class Add>
  INLINE void each_tap(const Word* now, const Word* back, Add add) const {
    for (const PlacedTaps* taps = taps_; taps != taps_ + back_taps_; ++taps) add(back, *taps);
    for (const PlacedTaps* taps = taps_ + back_taps_; taps != taps_ + tap_count_; ++taps)
      add(now, *taps);
  }

  // Both clamp the prediction to the band's range, whose top it approaches from below.
  INLINE void predict_long(const Word* now, const Word* back, Row& eighths) {
    Row sums = {};
    each_tap(now, back, [&](const Word* row, const PlacedTaps& tap) {
      EACH(v, kVectors) sums[v] += at(row + tap.offsets[0], v) * tap.weights;
    });
    EACH(v, kVectors) {
      const Vector anchor = kAnchored ? anchor_[v] : Vector{};
      sums[v] += at(now + offset(0, -1), v) * latest_[0] + north_east_[v] * latest_[1];
      if (kAnchored) sums[v] -= anchor * at(border_ + kLanes, v);
      const Vector floor = anchor + (sums[v] >> to_eighths_ >> 3);
      eighths[v] = (sums[v] >> to_eighths_ & ~(floor < low)) | (floor >= high);
      prediction[v] = min(max(floor, low), high - 1);
    }
  }

  // Short words are too small for a sum to wrap, so the anchor can be one more tap.
  INLINE void predict_short(const Word* now, const Word* back, Row& eighths) {
    Widened sums[kVectors] = {};
    each_tap(now, back, [&](const Word* row, const PlacedTaps& taps) {
      EACH(v, kVectors)
        add_weighted(sums[v], at(row + taps.offsets[0], v), at(row + taps.offsets[1], v),
                     taps.weights);
    });
    EACH(v, kVectors)
      add_weighted(sums[v], at(now + offset(0, -1), v), north_east_[v], latest_weights_);
    if (kAnchored)
      EACH(v, kVectors) add_products(sums[v], anchor_[v], unity_ - at(border_ + kLanes, v));
    EACH(v, kVectors) {
      eighths[v] = min(
          max(narrowed({sums[v].low >> to_eighths_, sums[v].high >> to_eighths_}), least_eighths_),
          most_eighths_);
      prediction[v] = eighths[v] >> 3;
    }
  }

  // Sixteen times the weighted mean of the neighbours' magnitudes. Short ones count as unsigned.
  INLINE void estimate_scales(const Word* now, const Word* back) {
    auto tap = [](const Word* row, int dy, int dx) {
      return [=](int v) { return at(row + offset(dy, dx), v); };
    };
    const auto w = tap(now, 0, -1), n = tap(now, -1, 0), nw = tap(now, -1, -1);
    const auto ne = [&](int v) { return north_east_magnitudes_[v]; };
    if (volume_) {
      const auto behind = tap(back, 0, 0), behind_s = tap(back, 1, 0), behind_e = tap(back, 0, 1);
      EACH(v, kVectors)
        scale_[v] = behind_s(v) + behind_e(v) + nw(v) + behind(v) +
                    (behind(v) + (n(v) + w(v)) * 2 + ne(v)) * 2;
    } else if (schedule_.layout == Layout::kSheet) {
      const auto ww = tap(now, 0, -2), nn = tap(now, -2, 0);
      EACH(v, kVectors) scale_[v] = (nn(v) + ww(v) + nw(v) + (n(v) + w(v)) * 2 + ne(v)) * 2;
    } else {
      EACH(v, kVectors) scale_[v] = w(v) * 3;
      for (int distance = 2; distance <= 11; ++distance)
        EACH(v, kVectors) scale_[v] += tap(now, 0, -distance)(v) << (distance <= 4);
    }
  }

  INLINE void advance(const Row& values, const Row& magnitudes) {
    Word* row = history_ + now_ * kRow;
    Vector ghosts[2] = {}, noise{};
    if (edges_) {
      // In a sheet, the rows above lane 0 are the last lanes' rows of the pass before.
      edges_[2 * edge_] = values[kVectors - 1], edges_[2 * edge_ + 1] = magnitudes[kVectors - 1];
      if (++edge_ == edge_count_) edge_ = 0;
      EACH(kind, 2)
        store(row + kind * kMagnitudes - kCount, ghosts[kind] = edges_[2 * edge_ + kind]);
      noise = ghosts[0] | ghosts[1];
    }
    // The next step's north-east neighbours: a load across two fresh stores would have to wait.
    EACH(v, kVectors) {
      north_east_magnitudes_[v] = Words::moved_up(v ? magnitudes[v - 1] : ghosts[1], magnitudes[v]);
      north_east_[v] = Words::moved_up(v ? values[v - 1] : ghosts[0], values[v]);
      store(row + v * kCount, values[v]);
      store(row + kMagnitudes + v * kCount, magnitudes[v]);
      noise |= values[v] | magnitudes[v];
    }
    const bool noisy = nonzero(Ints(noise));
    noise_ = (noise_ << 1 & ~kBackNoise) | kNeverQuiet | noisy;
    if (volume_) {
      noisy_rows_[now_] = noisy;
      if (now_ < kRowsAhead) {
        std::copy_n(row - kCount, kRow, row - kCount + ring_rows_ * kRow);
        noisy_rows_[ring_rows_ + now_] = noisy;
      }
      if (++back_ == ring_rows_) back_ = 0;
      noise_ |= kBackNoise * noisy_rows_[back_ + kRowsAhead];
    }
    if (kAnchored && --until_next_pass_ == 0) {
      corner_ = Vector{volume_ ? row[0] : Word(0)};
      until_next_pass_ = schedule_.period;
    }
    if ((border_ += kBorderRow) == borders_end_) border_ -= schedule_.period * kBorderRow;
    if (++now_ == ring_rows_) {
      // Copies of the ring's ends lie beyond them, so that taps need not wrap.
      Word* margin = history_ - kCount - margin_rows_ * kRow;
      std::copy_n(margin + ring_rows_ * kRow, margin_rows_ * kRow, margin);
      now_ = 0;
    }
  }

  // The table repeats with the period once every lane is past its first pass.
  void fill_borders(const Band& band, Workspace& workspace) {
    const Schedule& s = schedule_;
    const int rows = std::min(2 * s.period + kSkew * kLanes, s.steps);
    Word* table = workspace.borders.zeros<Word>(size_t(rows) * kBorderRow);
    for (int lane = 0; lane < s.lanes; ++lane)
      for (int pass = 0, first = kSkew * lane; first < rows; ++pass, first += s.period) {
        const int y = s.layout == Layout::kSheet ? pass * kLanes + lane : lane;
        // Changes from one step to the next, which are summed up below.
        auto add = [&](int column, int from, int to, int32_t amount) {
          if (from >= to) return;
          if (first + from < rows) table[(first + from) * kBorderRow + column + lane] += amount;
          if (first + to < rows) table[(first + to) * kBorderRow + column + lane] -= amount;
        };
        add(0, 0, 1, kAtFirstCell);
        add(0, 1, s.width, kAtCell);
        if (!kAnchored) continue;
        for (const Tap& tap : band.taps)
          if (pass + tap.dz >= 0 && y + tap.dy >= 0 && (tap.dy <= 0 || y + tap.dy < s.height))
            add(kLanes, std::max(0, -tap.dx), s.width - std::max(0, tap.dx), tap.weight);
      }
    for (int i = kBorderRow; i < rows * kBorderRow; i += kCount)
      store(table + i, load<Vector>(table + i) + load<Vector>(table + i - kBorderRow));
    border_ = table;
    borders_end_ = rows < s.steps ? table + rows * kBorderRow : nullptr;
  }

  const Vector cap_, unity_, least_eighths_, most_eighths_;
  Vector corner_{};  // in lane 0, the anchor of a row that has none above it
  Row north_east_ = {}, north_east_magnitudes_ = {};
  int32_t latest_[2] = {};  // the weights of west and north-east, which taps_ leaves out
  Ints latest_weights_;     // both, for short words
  Row anchor_, fraction_, scale_, half_octaves_;
  const Schedule& schedule_;
  const Word* const holes_;
  const int stride_;
  const bool volume_;
  const int to_eighths_;
  Word* history_;
  const Word *border_, *borders_end_;
  Vector* edges_ = nullptr;
  int ring_rows_, margin_rows_, first_end_, edge_count_ = 0, tap_count_ = 0, back_taps_;
  int now_ = 0, back_, until_next_pass_ = 1, edge_ = 0;
  // A bit for each recent row that is not all zero, and likewise around the plane behind.
  uint64_t noise_, noise_seen_;
  bool noisy_rows_[kWidestVolume + 24] = {};
  PlacedTaps taps_[kMaxTaps];
  alignas(32) Word hole_rows_[Words::kSteps * kLanes];
};

// Runs body(anchored, holed), with types for the two truths.
template <class Body>
void with_borders(const Band& band, const void* holes, Body body) {
  if (!band.anchored)
    body(std::false_type(), std::false_type());
  else if (!holes)
    body(std::true_type(), std::false_type());
  else
    body(std::true_type(), std::true_type());
}

// Runs body(model) on the kind of Wavefront that fits a block.
template <class Words, class Body>
void with_wavefront(const Band& band, const Schedule& schedule, int32_t offset, int32_t seed,
                    const typename Words::Word* holes, Workspace& workspace, Body body) {
  with_borders(band, holes, [&](auto anchored, auto holed) {
#ifndef __wasm__  // where it would be a tenth of the download
    if (schedule.lanes <= kLanes / 2)
      return body(Wavefront<Words, kLanes / 2, anchored, holed>(band, schedule, offset, seed, holes,
                                                                workspace));
#endif
    body(Wavefront<Words, kLanes, anchored, holed>(band, schedule, offset, seed, holes, workspace));
  });
}

// How many bits follow a token of this size, to say where in its range the residual lies.
INLINE Ints raw_bits(Ints size, Ints shift, int escape_bits) {
  const Ints own = (((size - 1) >> 1) - 5) & (size > kDirect);
  return select(size == kEscape, splat(escape_bits), own + shift) & (size > 0);
}

}  // namespace bpk::BOUNDPACK_ISA
