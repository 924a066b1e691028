#include "encode/read_layout.hpp"

#include "encode/read_time.hpp"

namespace bpk {
namespace {

constexpr int64_t kTrialCells = 1 << 19;
constexpr int64_t kTrialPlaces = 4;  // of which the busiest is taken
// A guess at what small blocks cost: the cells at an edge take this share more, and a block so
// many bits of its own.
constexpr double kLatticeEdgeShare = 0.6, kWaveletEdgeShare = 0.3, kOwnBits = 250;
constexpr double kLeastShare = 0.97;  // of the usual layout's size, that any other might take
constexpr int64_t kThinnestTransformed = 4;
// What a store of plain chunks takes for each that a read touches, and for each of its cells.
constexpr double kChunkTime = 200000, kChunkCellTime = 3;
constexpr AxisSet kPlanes = axis_bit(kY) | axis_bit(kX), kVolumes = kPlanes | axis_bit(kZ);

// Layouts that differ only in the size of their blocks.
struct Family {
  AxisMap axes;
  bool flat;
  Transform transform;
};

// Powers of two, as far as they make a difference.
Numbers block_lengths(int64_t least, int64_t most, int64_t length) {
  Numbers found{least};
  while (found.back() < std::min(most, length)) found.push_back(2 * found.back());
  return found;
}

std::vector<Index> block_limits(const Index& shape, bool flat) {
  std::vector<Index> found;
  const Index most = largest_block(flat ? Layout::kSheet : Layout::kVolume);
  for (int64_t depth : block_lengths(flat ? 1 : 2, most[kZ], shape[kZ]))
    for (int64_t height : block_lengths(8, most[kY], shape[kY]))
      for (int64_t width : block_lengths(8, most[kX], shape[kX]))
        found.push_back({1, depth, height, width});
  if (flat && shape[kY] == 1) found.clear();
  if (flat)
    for (int64_t width : block_lengths(256, largest_block(Layout::kLine)[kX], shape[kX]))
      found.push_back({1, 1, 1, width});
  return found;
}

double coded_share_of(const Layer& layer) {
  double sum = 0;
  for (size_t band = 0; band < layer.bands.size(); ++band) {
    const auto coded = std::count_if(layer.rows(band), layer.rows(band + 1),
                                     [](const BlockRecord& it) { return it.words; });
    sum += double(coded) / double(layer.bands[band].blocks.size());
  }
  return sum / double(layer.bands.size());
}

// If they have the shape of a read.
double time_from_chunks(const Shape& shape, const Shape& read_shape) {
  double chunks = 1, cells = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    cells *= double(std::min(read_shape[axis], shape[axis]));
    chunks *= 1 + (1 < read_shape[axis] && read_shape[axis] < shape[axis]);
  }
  return chunks * (kChunkTime + cells * kChunkCellTime);
}

// Any region needs a margin in each band, so blocks of the user's very lengths would save few
// cells, and leave lanes idle. These are near them, and the quickest for regions of one to four of
// them.
Index wavelet_block(const Index& shape, const Index& limit, AxisSet axes) {
  constexpr int64_t kMost = 4;  // times the limit, in each length and in cells
  // A block of so many has about the bytes of a checksum's group, which is fetched whole anyway.
  constexpr int64_t kFewCells = 1 << 13, kFewColumns = 64;
  Index best = limit, region = limit;
  for (int axis : {kZ, kY, kX}) region[axis] = std::min(kMost * limit[axis], shape[axis]);
  const auto lengths = [&](int axis) {
    const int64_t length = limit[axis];
    if (!(axes & axis_bit(axis))) return Numbers{length};
    return block_lengths(ceil_div(length, 2), std::max(kMost * length, kFewColumns), shape[axis]);
  };
  double least = INFINITY;
  for (int64_t depth : lengths(kZ))
    for (int64_t height : lengths(kY))
      for (int64_t width : lengths(kX)) {
        const Index block = smaller({limit[kBatch], depth, height, width}, shape);
        if (cell_count(block) > std::max(kMost * cell_count(limit), kFewCells)) continue;
        const auto pyramid =
            choose_pyramid(shape, {axes, 2}, 1, {axes, 2, block}, usual_block_size(shape));
        if (!pyramid) return limit;
        const double time =
            pyramid_read_time(*pyramid, limit) + pyramid_read_time(*pyramid, region);
        if (time < least) best = block, least = time;
      }
  return best;
}

// A model chooses each family's blocks, and trials on a box of the part choose the family.
class LayoutSearch {
 public:
  LayoutSearch(const Input& part, const Shape& read_shape, const std::optional<Shape>& block_shape,
               const LayoutTrial& trial)
      : shape_(part.values.shape),
        read_shape_(read_shape),
        block_shape_(block_shape),
        trial_(trial),
        fair_time_(time_from_chunks(shape_, read_shape)),
        best_(plain_layout(choose_axis_map(shape_), block_shape)) {
    Region box = middle_box(shape_, kTrialCells);
    const int64_t places = cell_count(shape_) > 2 * kTrialCells ? kTrialPlaces : 1;
    for (int64_t place = 0; place < places; ++place) {
      for (size_t axis = 0; axis < shape_.size(); ++axis)
        box.start[axis] = (shape_[axis] - box.shape[axis]) * (2 * place + 1) / (2 * places);
      const Result result = encode(part.window(box), best_);
      if (result.size > usual_.size) usual_ = result, box_ = part.window(box);
    }
    bits_per_cell_ = 8 * usual_.size / double(cell_count(box.shape));
    least_ = score_of(usual_.size, time_of(best_, usual_.transform, usual_.coded_share));
  }

  PartLayout best(bool wavelets) {
    std::vector<AxisMap> maps{axis_map_for_reads(shape_, read_shape_)};
    if (!(maps[0] == best_.axes)) maps.push_back(best_.axes);
    for (const AxisMap& axes : maps)
      for (bool flat : {true, false}) {
        if (!flat && axes.shape()[kZ] == 1) continue;
        weigh({axes, flat, {}});
        if (wavelets) weigh_depths({axes, flat, {kPlanes}});
        if (usual_.transform.axes & axis_bit(kZ))
          weigh_depths({axes, flat, {kVolumes, 0, usual_.transform.split_details_in_time}});
      }
    return best_;
  }

 private:
  struct Result {
    double size = 0;
    Transform transform;
    double coded_share = 1;  // of each band's blocks, on average; the others take no time
  };

  double score_of(double size, double time) const {
    return size * std::sqrt(std::sqrt(time)) * std::max(time / fair_time_, 1.0);
  }

  void weigh_depths(Family family) {
    const auto weigh_at = [&](int depth) { return family.transform.depth = depth, weigh(family); };
    const double middle = weigh_at(2);
    if (middle == INFINITY) return;
    if (weigh_at(1) < middle) return;
    if (const double deeper = weigh_at(3); deeper < middle) weigh_at(5);
  }

  // Its score; or infinity if it has no chance, or the encoder would not use its wavelet.
  double weigh(const Family& family) {
    const PartLayout layout = with_best_blocks(family);
    // With fewer levels it would be quicker.
    Transform quickest = family.transform;
    quickest.depth -= quickest.depth == 2;
    if (score_of(kLeastShare * usual_.size, time_of(layout, quickest, usual_.coded_share)) >=
        least_)
      return INFINITY;
    const Result result = encode(box_, layout);
    if (family.transform.axes && !result.transform.axes) return INFINITY;
    const double score =
        score_of(result.size, time_of(layout, result.transform, result.coded_share));
    if (score < least_) least_ = score, best_ = layout;
    return score;
  }

  PartLayout with_best_blocks(const Family& family) const {
    const Index shape = family.axes.shape();
    PartLayout layout = plain_layout(family.axes, block_shape_);
    layout.pyramid.axes &= family.transform.axes, layout.pyramid.depth = family.transform.depth;
    const Index allowed = layout.limit.value_or(shape);
    Index best{};
    double least = INFINITY;
    for (Index limit : block_limits(shape, family.flat)) {
      limit[kBatch] = read_window(family.axes, read_shape_)[kBatch];
      layout.limit = layout.pyramid.block = smaller(limit, allowed);
      const double score =
          score_of(growth_of(layout, family.transform), time_of(layout, family.transform));
      if (score < least) least = score, best = *layout.limit;
    }
    return layout.limit = layout.pyramid.block = best, layout;
  }

  // The size, over that with one block for each band.
  double growth_of(const PartLayout& layout, const Transform& transform) const {
    const Index shape = half_shape(layout.axes.shape(), transform.axes, 0);
    const Index block = choose_block(shape, layout.limit, false, block_size(layout));
    double edges = 0;
    for (int axis : {kZ, kY, kX})
      edges += double(ceil_div(shape[axis], block[axis]) - 1) / double(shape[axis]);
    return 1 + edges * (transform.axes ? kWaveletEdgeShare : kLatticeEdgeShare) +
           kOwnBits / (bits_per_cell_ * double(cell_count(block)));
  }

  double time_of(const PartLayout& layout, const Transform& transform,
                 double coded_share = 1) const {
    const Index shape = layout.axes.shape(), window = read_window(layout.axes, read_shape_);
    const BlockSize size = block_size(layout);
    if (const auto pyramid = choose_pyramid(shape, transform, 1, layout.pyramid, size))
      return pyramid_read_time(*pyramid, window, coded_share);
    return lattice_read_time(shape, choose_block(shape, layout.limit, false, size), window,
                             coded_share);
  }

  static BlockSize block_size(const PartLayout& layout) {
    return usual_block_size(layout.axes.shape());
  }

  Result encode(const Input& box, PartLayout layout) const {
    layout.axes.part_shape = box.values.shape;
    const EncodedPart encoded = trial_(box, layout);
    Result result{double(encoded.size()), {}, coded_share_of(encoded.coded->values)};
    if (const auto& pyramid = encoded.coded->pyramid) {
      const Level& first = pyramid->levels()[0];
      result.transform = {first.axes, int(pyramid->levels().size()), first.z_splits > 0};
    }
    return result;
  }

  const Shape &shape_, &read_shape_;
  const std::optional<Shape>& block_shape_;
  const LayoutTrial& trial_;
  const double fair_time_;
  PartLayout best_;
  Input box_;
  Result usual_;
  double bits_per_cell_, least_;
};

}  // namespace

PartLayout plain_layout(const AxisMap& axes, const std::optional<Shape>& block_shape) {
  if (!block_shape || block_shape->empty()) return {axes, {}};
  Shape lengths = *block_shape;
  for (size_t axis = 0; axis < lengths.size(); ++axis)
    lengths[axis] = std::min(lengths[axis], axes.part_shape[axis]);
  PartLayout layout{axes, axes.merged(lengths)};
  // A wavelet would tie a dozen slices together, where the user wants them apart.
  for (int axis : {kZ, kY, kX})
    if ((*layout.limit)[axis] < std::min(kThinnestTransformed, axes.shape()[axis]))
      layout.pyramid.axes &= ~axis_bit(axis);
  layout.pyramid.block = wavelet_block(axes.shape(), *layout.limit, layout.pyramid.axes);
  return layout;
}

PartLayout layout_for_reads(const Input& part, const Shape& read_shape,
                            const std::optional<Shape>& block_shape, bool wavelets,
                            const LayoutTrial& trial) {
  const Shape& shape = part.values.shape;
  if (std::equal(shape.begin(), shape.end(), read_shape.begin(), std::less_equal<>()))
    return plain_layout(choose_axis_map(shape), block_shape);
  return LayoutSearch(part, read_shape, block_shape, trial).best(wavelets);
}

}  // namespace bpk
