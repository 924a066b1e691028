#include "decode/low_bands.hpp"

#include <cmath>

#include "decode/box_decoder.hpp"

namespace bpk {
namespace {

// For each cell that is decoded: the levels of its synthesis, and the doubles that it is filtered
// to.
constexpr int64_t kBandCellBytes = 48;
// A low band aliases, above all at its ends. So beyond a few halvings, where bands cost little,
// blocks are averaged from finer ones.
constexpr int kCheapShift = 3, kSpareHalvings = 2;

void points_to_values(const Grid& grid, Cells<double> cells) {
  const double scale = std::ldexp(1.0, grid.exponent), origin = double(int64_t(grid.origin)),
               step = double(grid.step);
  const double lowest = grid.to_double(grid.lowest), highest = grid.to_double(grid.highest);
  for (int64_t n = 0, count = cells.size(); n < count; ++n)
    cells.data[n] = std::clamp((origin + cells.data[n] * step) * scale, lowest, highest);
}

}  // namespace

Box LowBands::Term::window() const {
  Box box;
  for (size_t axis = 0; axis < 4; ++axis)
    box.start[axis] = filters[axis].start(), box.stop[axis] = filters[axis].stop();
  return box;
}

std::optional<LowBands> LowBands::of(const Header& header, const CodedPart& part,
                                     const Region& tile, const Region& share, const Shape& shifts,
                                     const Values& missing) {
  if (!part.pyramid || !part.repeats.empty() || !part.grid.linear) return {};
  LowBands bands(header, part, share, shifts);
  LeftOut& left_out = bands.left_out_ = {missing, values_apart(header, &part)};
  // A missing value that is not set apart may be mixed into the bands.
  for (const double value : missing)
    if (!is_among(left_out.apart, value) && part.grid.to_double(part.grid.lowest) <= value &&
        value <= part.grid.to_double(part.grid.highest))
      return {};
  if (is_time(header.dtype)) left_out.missing.push_back(double(INT64_MIN));

  // A level's details are left out if they are high along an axis that has yet to shrink.
  const Pyramid& pyramid = *part.pyramid;
  const std::array<int, 4> wanted = bands.place_blocks(tile);
  std::vector<AxisSet> shrinking;
  for (const Level& level : pyramid.levels()) {
    AxisSet axes = 0;
    for (int axis : {kZ, kY, kX}) {
      int& shift = bands.blocks_[axis].shift;
      if (level.axes & axis_bit(axis) && shift < wanted[axis]) axes |= axis_bit(axis), ++shift;
    }
    if (!axes) break;
    shrinking.push_back(axes);
  }
  if (shrinking.empty()) return {};

  Ways ways;
  for (size_t level = 0; level < shrinking.size(); ++level) {
    const auto halved = [&](AxisSet parity) {
      Ways longer = ways;
      for (int axis : {kZ, kY, kX})
        if (pyramid.levels()[level].axes & axis_bit(axis))
          longer[axis].push_back({pyramid.shapes()[level][axis], bool(parity & axis_bit(axis))});
      return longer;
    };
    for (const Pyramid::Detail& it : pyramid.details(level))
      if (!(it.parity & shrinking[level]))
        bands.add_term(it.branch.get(), it.first_band, 0, halved(it.parity));
    ways = halved(0);
  }
  if (shrinking.size() < pyramid.levels().size())
    bands.add_term(&pyramid, 0, shrinking.size(), ways);
  else
    bands.add_term(nullptr, pyramid.leaves().size() - 1, 0, ways);
  return bands;
}

// Returns the shift that each role may reach. Axes that share a role shrink only afterwards.
std::array<int, 4> LowBands::place_blocks(const Region& tile) {
  std::array<int, 4> wanted{}, members{};
  const Region own = within(share_, tile);
  for (AxisBlocks& it : blocks_) it = {0, 0, 1, 0};
  for (size_t axis = 0; axis < own.shape.size(); ++axis) {
    const int64_t length = tile.shape[axis];
    if (length == 1) continue;
    const int role = part_->axes.roles[axis];
    AxisBlocks& it = blocks_[role];
    it.origin = tile.start[axis], it.start = it.start * length + own.start[axis];
    it.stop = (it.stop - 1) * length + own.start[axis] + own.shape[axis];
    const int shift = members[role]++ ? 0 : int(shifts_[axis]);
    wanted[role] = std::min(shift, std::max(kCheapShift, shift - kSpareHalvings));
    if (members[role] > 1) it.origin = 0;
    if (part_->special) wanted[role] = std::min(wanted[role], kMaxShiftWithClasses);
  }
  return wanted;
}

// A band that is all zeros adds nothing.
void LowBands::add_term(const Pyramid* pyramid, size_t first_band, size_t level, const Ways& ways) {
  const Band& band = part_->values.bands[first_band];
  if (!pyramid && !band.anchored && !band.low && !band.high) return;
  Term& term = terms_.emplace_back(Term{pyramid, first_band, level, {}});
  for (size_t axis = 0; axis < 4; ++axis)
    term.filters.emplace_back(ways[axis], part_->pyramid->is_linear(), blocks_[axis]);
}

void LowBands::select(BlockSelection& selection) const {
  for (const Term& term : terms_) {
    const std::vector<Box> windows = term.pyramid
                                         ? term.pyramid->band_windows(term.window(), term.level)
                                         : std::vector<Box>{term.window()};
    size_t band = term.first_band + (term.pyramid ? term.pyramid->leaves().size() : 1);
    for (auto it = windows.rbegin(); it != windows.rend(); ++it)
      selection.add_window(part_->values, --band, *it);
  }
  if (const auto& special = part_->special)
    selection.add_window(special->layer, 0, special_window(*special, box_of(blocks_)));
}

int64_t LowBands::cells() const {
  int64_t cells = 0;
  for (const Term& term : terms_) cells += cell_count(term.window().shape());
  if (const auto& special = part_->special)
    cells += cell_count(special_window(*special, box_of(blocks_)).shape());
  return cells;
}

int64_t LowBands::scratch_bytes(int threads) const {
  int64_t most = 0, blocks = 1, block_cells = 0;
  for (const Term& term : terms_) most = std::max(most, cell_count(term.window().shape()));
  for (const AxisBlocks& it : blocks_) blocks *= it.count();
  for (const Layer* layer : part_->layers())
    for (const Band& it : layer->bands) block_cells = std::max(block_cells, it.blocks.tile_cells());
  const int64_t classes = part_->special ? cell_count(box_of(blocks_).shape()) : 0;
  return kBandCellBytes * (most + blocks) + classes + 8 * block_cells * threads;
}

// The axes that shrink come first, which leaves the others less to do.
Array<double> LowBands::points_of(const Term& term, const LoadedPart& part,
                                  Workers& workers) const {
  const Array<int32_t> samples =
      term.pyramid
          ? decode_level(part, *term.pyramid, term.first_band, term.level, term.window(), workers)
          : decode_band(part, term.first_band, term.window(), workers);
  Array<double> points;
  for (const bool shrinks : {true, false})
    for (int axis : {kZ, kY, kX}) {
      const BandFilter& filter = term.filters[size_t(axis)];
      if (filter.changes_nothing() || bool(blocks_[axis].shift) != shrinks) continue;
      points = points ? filter.apply<double>(points, axis, workers)
                      : filter.apply<int32_t>(samples, axis, workers);
    }
  return points;
}

KnownCells LowBands::known(Cells<const double> means, const double* counts) const {
  const AxisMap& axes = part_->axes;
  KnownCells cells{share_,  shifts_, kDouble, means.data,
                   shifts_, nullptr, counts,  counts && !left_out_.apart.empty()};
  Index strides = means.stride;
  for (size_t axis = shifts_.size(); axis--;) {
    const int role = axes.roles[axis];
    cells.shifts[axis] = axes.part_shape[axis] > 1 ? blocks_[role].shift : 0;
    cells.strides[axis] = strides[role], strides[role] *= axes.part_shape[axis];
  }
  return cells;
}

Sums LowBands::add_up(const LoadedPart& part, Workers& workers, const Progress& progress) const {
  part.prepare(part_->values);
  Array<double> means, counts;
  for (const Term& term : terms_) {
    const Array<double> points = points_of(term, part, workers);
    for (int64_t n = 0, count = means ? means.size() : 0; n < count; ++n)
      points.data[n] += means.data[n];
    means = points;
    progress.report(double(&term - terms_.data() + 1) / double(terms_.size() + 1));
  }
  points_to_values(part_->grid, means);
  if (part_->special)
    counts = count_classes(part, blocks_, left_out_, bool(header_->fill), means, workers);
  return bpk::add_up(known(means, counts.data), shifts_, header_->shape, workers);
}

}  // namespace bpk
