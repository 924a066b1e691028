#include "encode/quantise.hpp"

#include "encode/analysis.hpp"
#include "encode/grids.hpp"
#include "encode/rate_distortion.hpp"
#include "encode/upsampling.hpp"
#include "kernels/kernels.hpp"

namespace bpk {
namespace {

constexpr int64_t kSmallestSplit = 2048;  // cells

// Whether neighbours are nearly as far apart as two values drawn at random.
bool is_noise(const BandInput& input) {
  const int64_t size = input.values.size(), near = input.band.span() / 256;
  return probing(input.values.device, [&] {
    int64_t pairs = 0, close = 0;
    for (int64_t at = 0; at + 1 < size; at += 2 * (size / 2048 | 1), ++pairs)
      close += std::abs(int64_t(input.at(at)) - input.at(at + 1)) <= near;
    return 50 * close < pairs;
  });
}

BandInput input_of(const Leaf& leaf, const RoundedBand& band) {
  return {{leaf.geometry, band.ends[0], band.ends[1]}, band.values, {}};
}

}  // namespace

Quantised::Quantised(Plan plan, const PartCells& cells, Workers& workers)
    : plan_(std::move(plan)),
      cells_(cells.with_special(plan_.special, workers)),
      workers_(workers),
      grid_(decoded_grid()),
      pyramid_(pyramid_of_depth(plan_.transform.depth)) {
  pyramid_ ? transform() : quantise_lattice();
}

void Quantised::shift(double shift) {
  plan_.shift = shift, grid_ = decoded_grid();
  if (!pyramid_) quantise_lattice();
}

std::optional<Pyramid> Quantised::pyramid_of_depth(int depth) const {
  if (plan_.halvings != Index()) return linear_pyramid(plan_, cells_);
  Transform transform = plan_.transform;
  transform.depth = depth;
  return choose_pyramid(cells_.values.shape, transform, plan_.step, cells_.pyramid_limit,
                        plan_.block_size);
}

Grid Quantised::decoded_grid() const {
  const Grid grid = clamped(plan_.grid, cells_.pins);
  if (!plan_.slides || !plan_.shift) return grid;
  return shifted(grid, Exact(plan_.shift) * plan_.step, plan_.watermark).value_or(grid);
}

Rounding Quantised::rounding() const {
  const Grid grid = pyramid_ ? clamped(plan_.grid, cells_.pins) : grid_;
  const double up = plan_.slides ? plan_.up : std::clamp(plan_.up + plan_.shift, 0.0, 1.0);
  Rounding rounding{up, plan_.nest, {}};
  for (const ValuePin& pin : cells_.pins) {
    std::optional<int32_t> point = pin.point_on(grid);
    if (!point) continue;
    const Pin patterns = pin.patterns(grid);
    if (pyramid_ && patterns.value == grid.lowest) point = 0;
    if (pyramid_ && patterns.value == grid.highest) point = int32_t(grid.last);
    rounding.pinned.emplace_back(patterns, *point);
  }
  return rounding;
}

// If it `measures`, each word's ends are found while the piece is in the cache.
WordEnds Quantised::quantise(const Rounding& rule, const Box& piece, Words<int32_t> words,
                             bool measures) const {
  const Holes holes = cells_.classes.window(piece);
  if (Device* const device = cells_.values.device)
    return device->quantise(plan_.grid, rule, cells_.values_in(piece), holes, words);
  kernels().quantise(plan_.grid, rule, cells_.values_in(piece), words);
  WordEnds ends;
  auto next = ends.begin();
  for (const Cells<int32_t>& word : {words.high, words.low, words.signs})
    if (measures && word) *next++ = find_extremes({'i', 4}, word, holes);
  return ends;
}

void Quantised::quantise_lattice() {
  Device* const device = cells_.values.device;
  const Index& shape = cells_.values.shape;
  const Geometry geometry{
      shape, choose_block(shape, cells_.block_limit, plan_.flat, plan_.block_size), true};
  while (int(bands_.size()) < plan_.grid.words())
    bands_.push_back({{}, empty_on<int32_t>(device, shape), cells_.classes});

  const Rounding rule = rounding();
  const auto ends = workers_.map(pieces_on(device, shape, workers_), [&](const Box& piece) {
    return quantise(rule, piece, words_of<int32_t>(plan_.grid, bands_, piece), true);
  });
  for (size_t word = 0; word < bands_.size(); ++word) {
    int32_t low = INT32_MAX, high = INT32_MIN;
    for (const auto& found : ends)
      if (const auto& it = found[word])
        low = std::min(low, int32_t(it->lowest)), high = std::max(high, int32_t(it->highest));
    bands_[word].band = low <= high ? Band(geometry, low, high) : Band(geometry, 0, 0);
  }
  if (plan_.grid.low_bits && !cells_.classes) bands_[1].noise = is_noise(bands_[1]);
}

void Quantised::transform() {
  const Rounding rule = rounding();
  Device* const device = cells_.values.device;
  const auto points_in = [&](const Box& piece) {
    const auto points = empty_on<int32_t>(device, piece.shape());
    return quantise(rule, piece, {points, {}, {}}, false), points;
  };
  const auto filled_points_in = [&](const Box& piece) {
    const Array<int32_t> points = points_in(piece);
    if (const Holes holes = cells_.classes.window(piece))
      device ? device->inpaint(points, holes) : kernels().inpaint(points, holes);
    return points;
  };
  std::vector<Array<int32_t>> bands =
      analyse(*pyramid_, {filled_points_in, bool(cells_.classes), device}, workers_);
  if (plan_.deepen) deepen(bands);

  const std::vector<Leaf>& leaves = pyramid_->leaves();
  std::vector<RoundedBand> rounded(bands.size());
  workers_.each(int64_t(bands.size()), [&](int64_t number) {
    const size_t band = size_t(number);
    rounded[band] = round_band(leaves[band], std::move(bands[band]));
    if (!plan_.rerounding.passes) rounded[band].rests = {};
  });
  if (plan_.rerounding.passes)
    reround(*pyramid_, rounded, {points_in, cells_.classes, plan_.reach}, plan_.rerounding,
            workers_);
  for (size_t band = 0; band < bands.size(); ++band)
    bands_.push_back(input_of(leaves[band], rounded[band]));
}

// In place.
RoundedBand Quantised::round_band(const Leaf& leaf, Array<int32_t> coefficients) const {
  const bool detail = !leaf.geometry.anchored;
  RoundedBand band{std::move(coefficients), {}, {}};
  Device* const device = band.values.device;
  if (detail && plan_.rate_weight) band.rests = empty_on<int8_t>(device, band.values.shape);
  const int32_t step = leaf.quantiser.step;
  const float rounding = detail ? float(plan_.rounding) : 0.5f;
  band.ends = device ? device->quantise_coefficients(band.values, step, rounding, band.rests)
                     : kernels().quantise_coefficients(band.values, step, rounding, band.rests);
  if (band.rests && band.ends[0] < band.ends[1]) drop_costly_ones(band, plan_.rate_weight);
  return band;
}

// Splits the lowest band, which is small enough to be judged whole, while that pays.
void Quantised::deepen(std::vector<Array<int32_t>>& bands) {
  const auto bits = [&](const Pyramid& pyramid, const std::vector<Array<int32_t>>& last_bands) {
    std::vector<BandInput> inputs;
    auto leaf = pyramid.leaves().end() - last_bands.size();
    for (const Array<int32_t>& band : last_bands) {
      const auto copy = copy_on(place_for(band.device, last_bands[0].size()), band);
      inputs.push_back(input_of(*leaf, round_band(*leaf, copy)));
      ++leaf;
    }
    return estimate_layer(inputs, *plan_.deepen, 1, workers_);
  };
  while (pyramid_->levels().size() < kMaxLevels && bands.back().size() >= kSmallestSplit) {
    std::optional<Pyramid> deeper = pyramid_of_depth(int(pyramid_->levels().size()) + 1);
    if (deeper->levels().size() == pyramid_->levels().size()) return;
    const Pyramid last_level(bands.back().shape, {deeper->levels().back()}, 0);
    const std::vector<Array<int32_t>> halves =
        analyse(last_level, pieces_of(bands.back()), workers_);
    if (bits(*deeper, halves) >= bits(*pyramid_, {bands.back()})) return;
    pyramid_ = std::move(deeper);
    bands.pop_back();
    bands.insert(bands.end(), halves.begin(), halves.end());
  }
}

}  // namespace bpk
