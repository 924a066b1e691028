#include "encode/stored_overview.hpp"

#include <cmath>
#include <utility>

#include "decode/low_bands.hpp"
#include "decode/marked_cells.hpp"
#include "encode/cell_scans.hpp"
#include "encode/chunk.hpp"
#include "encode/part_encoder.hpp"

namespace bpk {
namespace {

using EncodedParts = std::vector<EncodedPart>;

// Of a tile's bytes. The rest of the share pays for the tiles that have an empty overview.
constexpr int64_t kOverviewRoomShare = kOverviewShare + 1;
// Low bands serve if they have at most one part in so many of the bytes, and of the cells.
constexpr int64_t kFreeByteShare = 7, kFreeCellShare = 32;
// Its blocks are shallow along the other axes, so that a plane is cheap, unless all of it is.
constexpr int64_t kOverviewDepth = 8, kSmallRoom = 2048;
// The error of the means, as shares of their range or, under a pointwise bound, of each.
constexpr double kFinestMeanShare = 0x1p-16, kVisibleMeanShare = 0x1p-7,
                 kCoarsestMeanShare = 0x1p-5, kCoarsestPointwise = 0x1p-3;

bool low_bands_serve(const Header& header, const EncodedPart& part) {
  if (!part.coded || part.coded->special) return false;
  const Region tile = header.tile_region(0);
  const auto bands = LowBands::of(header, *part.coded, tile, tile, header.overview_shifts(), {});
  if (!bands) return false;
  BlockSelection selection(*part.coded);
  bands->select(selection);
  const Numbers sizes = part.coded->block_sizes();
  const PayloadIndex index{group_bounds(sizes),
                           std::vector<uint32_t>(group_bounds(sizes).size() - 1)};
  const int64_t bytes = int64_t(part.frame.size()) + Extract(index, selection.groups(index)).size;
  return bytes * kFreeByteShare <= part.size() &&
         bands->cells() * kFreeCellShare <= cell_count(tile.shape);
}

// Those that a reader of the parts would find, and the kept ones even where it could not.
Values values_apart_in(const WriteOptions& options, const EncodedPart* parts) {
  const CellType type = options.header.type();
  Values apart, named;
  for (const Number it : options.keep) apart.push_back(it.to_double());
  apart.erase(std::remove(apart.begin(), apart.end(), 0), apart.end());
  for (const Number it : options.thresholds) named.push_back(it.to_double());
  for (int overlay = 0; overlay <= options.header.overlays; ++overlay) {
    const CodedPart* coded = parts[overlay].coded ? &*parts[overlay].coded : nullptr;
    if (!coded && parts[overlay].payload.empty()) continue;
    for (const double it : values_apart(options.header, coded)) {
      // The class that patches share stands at a value that other cells may have.
      const bool is_shared = coded && coded->patches && !is_among(named, it) &&
                             type.to_double(coded->grid.lowest) < it &&
                             it < type.to_double(coded->grid.highest);
      if (!is_shared) apart.push_back(it);
    }
  }
  return held_by(type, apart);
}

MarkedCells marked_input(const Header& header, const Input& input, const Values& apart,
                         Workers& workers) {
  const CellType type = header.type();
  const int64_t count = cell_count(input.values.shape);
  const MarkedCells cells{Array<void>::empty({1, 1, 1, count}, type.size),
                          Array<uint8_t>::zeros({1, 1, 1, count}), !apart.empty()};
  input.values.copy_to(static_cast<uint8_t*>(cells.values.data), type.size, workers);
  if (input.mask.data) input.mask.copy_to(cells.marks.data, 1, workers);
  for (int64_t n = 0; input.mask.data && n < count; ++n)
    cells.marks.data[n] = !!cells.marks.data[n];
  LeftOut{{}, apart}.mark(type, is_time(header.dtype), cells.values.data, cells.marks.data, count,
                          false, workers);
  return cells;
}

// `type` is the cells', and `own` the overview's.
AveragedCells describe(const MarkedCells& cells, const Values& apart, CellType type, CellType own) {
  const Extremes ends = find_extremes(type, cells.values, cells.marks).value_or(Extremes{});
  const double low = type.to_double(ends.lowest), high = type.to_double(ends.highest);
  Values listed;
  std::copy_if(apart.begin(), apart.end(), std::back_inserter(listed),
               [&](double it) { return low <= it && it <= high; });
  std::optional<uint64_t> last;
  for (int64_t n = 0; listed.size() < apart.size() && n < cells.marks.size(); ++n) {
    if (cells.marks.data[n] != kApartMark) continue;
    const uint64_t it = type.load(static_cast<const char*>(cells.values.data) + n * type.size);
    if (std::exchange(last, it) != it && !is_among(listed, type.to_double(it)))
      listed.push_back(type.to_double(it));
  }
  AveragedCells averaged{own.nearest_float(low), own.nearest_float(high), {}};
  for (const double it : listed) averaged.apart.push_back(own.nearest_float(it));
  return averaged;
}

// The cells of an overview's part.
struct BlockMeans {
  Bytes cells;
  double half_range = 0;
  AveragedCells averaged;

  BlockMeans(const Sums& sums, CellType type, AveragedCells described)
      : cells(size_t(sums.sums.size() * type.size)), averaged(std::move(described)) {
    Values listed;
    for (const uint64_t it : averaged.apart) listed.push_back(type.to_double(it));
    double least = HUGE_VAL, most = -HUGE_VAL;
    for (int64_t n = 0; n < sums.sums.size(); ++n) {
      const double shown = sums.shown(n);
      uint64_t pattern = std::isnan(shown)
                             ? type.infinity() | uint64_t(1) << (type.fraction_bits() - 1)
                             : type.nearest_float(shown);
      if (sums.weights.data[n]) {
        least = std::min(least, shown), most = std::max(most, shown);
        // A mean must not pass for one of them.
        while (is_among(listed, type.to_double(pattern))) ++pattern;
      }
      type.store(&cells[size_t(n * type.size)], pattern);
    }
    if (least < most) half_range = most / 2 - least / 2;
  }
};

// `error` is the largest among the tile's own cells.
Attempt encode_means(const WriteOptions& options, int64_t number, const BlockMeans& means,
                     double error, int64_t room, Workers& workers, const Progress& progress) {
  const Header& header = options.header;
  const bool pointwise = header.mode == BPK_POINTWISE_ERROR;
  const double finest = std::max(error / 2, 2 * kFinestMeanShare * means.half_range);
  Goal goal{BPK_ABS_ERROR, std::min(finest, kCoarsestMeanShare * means.half_range), false};
  double coarsest = 2 * kCoarsestMeanShare * means.half_range;
  if (pointwise) {
    coarsest = kCoarsestPointwise;
    goal = {header.mode, std::clamp(header.bound / 2, kFinestMeanShare, coarsest), false,
            header.floor / 2};
  }
  WriteOptions own;
  own.header = header.overview_header(number), own.header.mode = goal.measure;
  for (const uint64_t it : means.averaged.apart)
    add_kept(own.keep, from_pattern(it, own.header.type()));
  settle_kept(own.keep);
  const Shape& shape = own.header.shape;
  own.block_shape = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (!(header.overview_axes >> axis & 1) && room > kSmallRoom)
      (*own.block_shape)[axis] = kOverviewDepth;
  const Input input{Strided::dense(means.cells.data(), shape, own.header.type().size), {}};
  for (;;) {
    // A small wavelet is slow to decode, so it gets its turn only once the errors would show.
    const bool shows = goal.bound > 2 * kVisibleMeanShare * means.half_range && !pointwise;
    own.effort = shows ? &kDefaultEffort : &kFastEffort;
    EncodedPart part = encode_part(own, 0, input, goal, workers, progress);
    if (part.coded) part.coded->averaged = means.averaged, part.reframe(header, number);
    if (part.coded && part.size() <= room) return part;
    if (!goal.bound || goal.bound >= coarsest) return {};
    // Each doubling saves up to a bit for each cell.
    const int64_t bits = std::clamp<int64_t>(8 * (part.size() - room) / cell_count(shape), 1, 16);
    const double bound = std::min(std::ldexp(goal.bound, int(bits)), coarsest);
    goal.floor *= bound / goal.bound, goal.bound = bound;
  }
}

}  // namespace

uint64_t choose_overview_axes(const Shape& part_shape) {
  uint64_t axes = 0;
  for (size_t axis = part_shape.size(), found = 0; axis-- && found < 2;)
    if (part_shape[axis] >> kOverviewShift) axes |= uint64_t(1) << axis, ++found;
  return axes;
}

EncodedParts encode_overviews(const WriteOptions& options, int64_t number, const Input& tile,
                              const EncodedParts& parts, Workers& workers,
                              const Progress& progress) {
  const Header& header = options.header;
  const int components = header.components(), stack = 1 + header.overlays;
  const int64_t first = header.parts() + header.place_of(number).tile * components;
  EncodedParts empty, overviews;
  for (int it = 0; it < components; ++it) empty.push_back({empty_frame(first + it), {}});
  const auto serves = [&](const EncodedPart& it) { return low_bands_serve(header, it); };
  if (header.tiles() == 1 && stack == 1 && std::all_of(parts.begin(), parts.end(), serves))
    return empty;

  int64_t size = 0;
  double error = 0;
  for (const EncodedPart& it : parts) {
    size += it.size();
    if (it.coded) error = std::max(error, it.coded->errors.largest);
  }
  const int64_t fields = number ? 0 : header.overview_field_bytes();
  const int64_t room = (size / kOverviewRoomShare - fields) / components - 8;
  if (room <= empty[0].size()) return empty;

  std::vector<MarkedCells> cells;
  std::vector<Values> apart;
  for (int it = 0; it < components; ++it) {
    apart.push_back(values_apart_in(options, &parts[size_t(it * stack)]));
    if (apart.back().size() > kMaxValuesApart) return empty;
    cells.push_back(marked_input(header, tile.component(it), apart.back(), workers));
  }
  if (components == 2) cells[0].share_marks(cells[1]);
  const Region region = header.tile_region(number);
  for (int it = 0; it < components; ++it) {
    const KnownCells known =
        cells[size_t(it)].known(region, Shape(region.shape.size()), header.type());
    const CellType own = header.overview_header(first).type();
    const BlockMeans means(add_up(known, header.overview_shifts(), header.shape, workers), own,
                           describe(cells[size_t(it)], apart[size_t(it)], header.type(), own));
    Attempt part = encode_means(options, first + it, means, error, room, workers, progress);
    if (!part) return empty;
    overviews.push_back(std::move(*part));
  }
  return overviews;
}

}  // namespace bpk
