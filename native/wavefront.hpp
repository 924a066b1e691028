// The block coder's model, shared by encoder and decoder: a step at a time, it predicts one cell
// in each lane from the cells before it.
#pragma once

#include "block.hpp"
#include "lanes.hpp"

namespace BOUNDPACK_ISA {

// What the model expects of one vector of lanes.
struct Forecast {
  Ints inside;    // mask: the lane is at a cell
  Ints coded;     // mask: and that cell is no hole
  Ints anchor, prediction;
  Ints flip;      // mask: the exact prediction lies below the rounded one
  Ints fraction;  // how far, in eighths
  Ints scale, context;
  Ints shift;     // low bits of the residual that bypass the tables
};

// A series holds one row of values per lane, indexed by step.
struct Workspace {
  Scratch<int32_t> history, edges, borders, series, hole_series;
};

// Runs body(count) with the number of vectors that a block's lanes need, as a constant.
template <class Body>
void with_vectors(const Schedule& schedule, Body body) {
  constexpr int kEight = 8 / kWidth;
  switch (ceil_div(schedule.lanes, 8)) {
    case 1: return body(std::integral_constant<int, kEight>());
    case 2: return body(std::integral_constant<int, 2 * kEight>());
    case 3: return body(std::integral_constant<int, 3 * kEight>());
    default: return body(std::integral_constant<int, 4 * kEight>());
  }
}

// The holes of the block at `origin` as a series of masks, or null if it has none.
inline const int32_t* skew_holes(const Schedule& schedule, Cells<const uint8_t> holes,
                                 const Index& origin, Workspace& workspace) {
  if (!holes) return nullptr;
  int32_t* series = workspace.hole_series.reserve(kLanes * schedule.series_stride());
  int32_t found = 0;
  schedule.each_row([&](int z, int y, int x, int length, int place) {
    const uint8_t* __restrict row = holes.row(origin[0], origin[1] + z, origin[2] + y) + origin[3] + x;
    for (int i = 0; i < length; ++i) found |= series[place + i] = row[i] ? -1 : 0;
  });
  return found ? series : nullptr;
}

// History is a ring of rows, one per step, so that a tap is one load for a vector of lanes.
// Cells outside the block read as zero there; the border table makes up for that.
template <int kVectors>
class Wavefront {
 public:
  Wavefront(const Band& band, const Schedule& schedule, int32_t seed, const int32_t* holes,
            Workspace& workspace)
      : schedule_(schedule), holes_(holes), stride_(schedule.series_stride()),
        anchored_(band.anchored), to_eighths_(band.precision - 3), low_(band.low), high_(band.high) {
    const bool volume = schedule.layout == Layout::kVolume;
    ring_ = ((volume ? schedule.period : 16) + 16) / kWidth * kWidth * kRow;
    history_ = workspace.history.zeros(ring_ + kWidth) + kGhosts;
    if (schedule.layout == Layout::kSheet && schedule.rows > kLanes) {
      edge_count_ = schedule.period - kSkew * kLanes + 1;
      edges_ = workspace.edges.zeros(edge_count_ * 2 * kWidth);
    }
    for (const Tap& tap : band.taps) taps_[tap_count_++] = {offset(tap.dz, tap.dy, tap.dx), tap.weight};
    // The oldest first: their loads need not wait for the last step.
    std::sort(taps_, taps_ + tap_count_, [](auto a, auto b) { return a.offset < b.offset; });
    corner_[0] = seed;
    fill_borders(band, workspace);
  }

  INLINE void predict(int step, Forecast* forecasts) {
    if (holes_ && step % kWidth == 0)
      for (int v = 0; v < kVectors; ++v)
        transpose(holes_ + v * kWidth * stride_ + step, stride_, hole_rows_ + v * kWidth, kLanes);

    Ints sums[kVectors] = {}, scales[kVectors];
    for (int i = 0; i < tap_count_; ++i) {
      const int32_t* values = past(taps_[i].offset);
      const Ints weight = splat(taps_[i].weight);
      UNROLLED for (int v = 0; v < kVectors; ++v) sums[v] += load(values + v * kWidth) * weight;
    }
    estimate_scales(scales);

    const int32_t *west = past(offset(0, 0, -1)), *north = past(offset(0, -1, 0));
    UNROLLED for (int v = 0; v < kVectors; ++v) {
      Forecast& next = forecasts[v];
      const int lane = v * kWidth;
      const Ints border = load(borders_ + border_row_ * kLanes + lane);
      next.inside = next.coded = (border << 31 >> 31) & (load(schedule_.end + lane) > step);
      if (holes_) next.coded &= ~load(hole_rows_ + step % kWidth * kLanes + lane);
      next.anchor = Ints{};
      if (anchored_) {
        const Ints above = v ? load(north + lane) : load(north) + corner_;
        next.anchor = load(west + lane) + (above & (border << 30 >> 31));
        sums[v] -= next.anchor * (border >> 2);
      }
      round_prediction(sums[v] >> to_eighths_, next);
      choose_context(scales[v], next);
    }
  }

  // `values` and `residuals` count only where a cell is coded.
  INLINE void record(const Forecast* forecasts, const Ints* values, const Ints* residuals) {
    int32_t* row = history_ + now_;
    UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Forecast& cell = forecasts[v];
      const Ints capped = max(min(residuals[v], splat(1 << 23)), splat(-(1 << 23)));
      Ints value = values[v], magnitude = abs(capped * 8 - cell.fraction);
      if (holes_) {
        value = select(cell.coded, value, cell.anchor);
        magnitude = select(cell.coded, magnitude, cell.scale >> 4);
      }
      store(row + v * kWidth, value & cell.inside);
      store(row + kMagnitudes + v * kWidth, magnitude & cell.inside);
    }
    if (edges_) pass_edge_on(row);
    if (column_ == 0) {
      corner_ = Ints{};
      if (schedule_.layout == Layout::kVolume) corner_[0] = row[0];
    }
    if (++column_ == schedule_.period) column_ = 0;
    if (++border_row_ == border_rows_) border_row_ -= schedule_.period;
    if ((now_ += kRow) == ring_) now_ = 0;
  }

  // Moves the values of the kWidth steps that `step` belongs to into a series.
  INLINE void unskew(int step, int32_t* series) const {
    const int first = step / kWidth * kWidth;
    const int32_t* rows = past((first - step - 1) * kRow);
    for (int v = 0; v < kVectors; ++v)
      transpose(rows + v * kWidth, kRow, series + v * kWidth * stride_ + first, stride_);
  }

 private:
  // A row is ghost lanes, values, ghost lanes, magnitudes. Ghosts stand for the rows above lane 0.
  static constexpr int kGhosts = 8;
  static constexpr int kMagnitudes = kGhosts + kLanes;
  static constexpr int kRow = 2 * kMagnitudes;

  INLINE int offset(int dz, int dy, int dx) const {
    return (dz * schedule_.period + kSkew * dy + dx) * kRow + dy;
  }

  INLINE const int32_t* past(int offset) const {
    const int place = now_ + offset;
    return history_ + (place < -kGhosts ? place + ring_ : place);
  }

  // Sixteen times the weighted mean of the neighbours' magnitudes.
  INLINE void estimate_scales(Ints* scales) const {
    auto at = [&](int dz, int dy, int dx) {
      const int32_t* magnitudes = past(offset(dz, dy, dx)) + kMagnitudes;
      return [magnitudes](int v) { return load(magnitudes + v * kWidth); };
    };
    const auto w = at(0, 0, -1), n = at(0, -1, 0), ne = at(0, -1, 1), nw = at(0, -1, -1);
    if (schedule_.layout == Layout::kVolume) {
      const auto back = at(-1, 0, 0), back_s = at(-1, 1, 0), back_e = at(-1, 0, 1);
      UNROLLED for (int v = 0; v < kVectors; ++v)
        scales[v] = back_s(v) + back_e(v) + nw(v) + back(v) * 3 + ((n(v) + w(v)) * 2 + ne(v)) * 2;
    } else if (schedule_.layout == Layout::kSheet) {
      const auto ww = at(0, 0, -2), nn = at(0, -2, 0);
      UNROLLED for (int v = 0; v < kVectors; ++v)
        scales[v] = (nn(v) + ww(v) + nw(v) + ne(v) + (n(v) + w(v)) * 2) * 2;
    } else {
      UNROLLED for (int v = 0; v < kVectors; ++v) scales[v] = w(v) * 3;
      for (int back = 2; back <= 11; ++back) {
        const auto earlier = at(0, 0, -back);
        UNROLLED for (int v = 0; v < kVectors; ++v) scales[v] += earlier(v) << (back <= 4);
      }
    }
  }

  INLINE void round_prediction(Ints eighths, Forecast& next) const {
    const Ints floor = next.anchor + (eighths >> 3), top = splat(high_ - 1);
    const Ints rest = ((eighths & ~(floor < low_)) | (floor > top)) << 29;
    next.flip = rest >> 31;
    next.fraction = Ints(Uints(rest ^ next.flip) >> 29);
    next.prediction = min(max(floor, splat(low_)), top) - next.flip;
  }

  // Three classes per octave of scale; from the tenth octave on, low bits are split off instead.
  INLINE static void choose_context(Ints scale, Forecast& next) {
    next.scale = scale;
    scale += 2;
    // Clearing the ninth bit keeps the conversion from rounding up into the four bits used.
    const Ints sixteenths = (float_bits(scale & ~(scale >> 8)) >> 19) - 128 * 16;
    next.shift = max(sixteenths >> 4, splat(8)) - 8;
    const Ints folded = min(sixteenths, (sixteenths & 15) + 9 * 16);
    const Ints level = (folded * 3 + 2) >> 4;
    next.context = select(level < 20, level * 4 + next.fraction, level + 60);
  }

  // In a sheet, the rows above lane 0 are the last lanes' rows of the pass before.
  INLINE void pass_edge_on(int32_t* row) {
    for (int kind = 0; kind < 2; ++kind)
      store(edges_ + (2 * edge_ + kind) * kWidth, load(row + kind * kMagnitudes + kLanes - kWidth));
    if (++edge_ == edge_count_) edge_ = 0;
    for (int kind = 0; kind < 2; ++kind)
      store(row + kind * kMagnitudes - kWidth, load(edges_ + (2 * edge_ + kind) * kWidth));
  }

  // Per step and lane: (sum of the weights of the taps inside the block) << 2 | (x == 0) << 1 |
  // (at a cell). It repeats with the period once every lane is past its first pass.
  void fill_borders(const Band& band, Workspace& workspace) {
    const Schedule& s = schedule_;
    border_rows_ = 2 * s.period + kSkew * kLanes;
    const int rows = std::min(border_rows_, s.steps);
    int32_t* table = borders_ = workspace.borders.zeros(size_t(rows) * kLanes);
    for (int lane = 0; lane < s.lanes; ++lane)
      for (int pass = 0, first = kSkew * lane; first < rows; ++pass, first += s.period) {
        const int y = s.layout == Layout::kSheet ? pass * kLanes + lane : lane;
        // Changes from one step to the next, which are summed up below.
        auto add = [&](int from, int to, int32_t amount) {
          if (from >= to) return;
          if (first + from < rows) table[(first + from) * kLanes + lane] += amount;
          if (first + to < rows) table[(first + to) * kLanes + lane] -= amount;
        };
        add(0, s.width, 1);
        add(0, 1, 2);
        if (!band.anchored) continue;
        for (const Tap& tap : band.taps)
          if (pass + tap.dz >= 0 && y + tap.dy >= 0 && (tap.dy <= 0 || y + tap.dy < s.height))
            add(std::max(0, -tap.dx), s.width - std::max(0, tap.dx), tap.weight * 4);
      }
    for (int i = kLanes; i < rows * kLanes; i += kWidth)
      store(table + i, load(table + i) + load(table + i - kLanes));
  }

  struct PlacedTap {
    int offset;
    int32_t weight;
  };

  const Schedule& schedule_;
  const int32_t* const holes_;
  const int stride_;
  const bool anchored_;
  const int to_eighths_;
  const int32_t low_, high_;
  int32_t *history_, *borders_, *edges_ = nullptr;
  int ring_, border_rows_, edge_count_ = 0, tap_count_ = 0;
  int now_ = 0, column_ = 0, border_row_ = 0, edge_ = 0;
  Ints corner_{};  // in lane 0, the anchor of a row that has none above it
  PlacedTap taps_[kMostTaps];
  alignas(32) int32_t hole_rows_[kWidth * kLanes];
};

// Of a token's size: how many bits say where in the token's range a residual lies.
INLINE Ints token_bits(Ints size) { return (((size - 1) >> 1) - 5) & (size > kDirect); }

}  // namespace BOUNDPACK_ISA
