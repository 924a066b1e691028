#include "encode/tile_encoder.hpp"

#include <utility>

#include "encode/arithmetic.hpp"
#include "encode/device.hpp"
#include "encode/repetition.hpp"
#include "encode/revision.hpp"

namespace bpk {
namespace {

constexpr double kSureSaving = 1.5;  // bits for each cell, beyond which one level needs no trial

constexpr int64_t kLongestParted = 32, kFewestParted = 2048;  // slices, and cells in each
constexpr int64_t kSliceLooks = 48, kFewSlices = 6;
constexpr double kUnlike = 6, kPartedShare = 0.96;

using Parts = std::vector<EncodedPart>;

Goal for_component(const Goal& goal, const Header& header) {
  const bool is_share = goal.measure == BPK_POINTWISE_ERROR && !goal.floor;
  return is_complex(header.dtype) && !is_share ? goal.scaled(kComponentShare) : goal;
}

int64_t size_of_all(const Parts& parts) {
  int64_t size = 0;
  for (const EncodedPart& it : parts) size += it.size();
  return size;
}

// `flags` has one for each cell of the array, and each component.
Strided flags_of_part(const Bytes& flags, const Header& header, int64_t number) {
  Strided all = Strided::dense(flags.data() + header.place_of(number).component, header.shape,
                               header.components());
  all.cell_bytes = 1;
  return all.window(header.part_region(number));
}

// The loosest level comes first.
Parts by_levels(const WriteOptions& options, int64_t number, Input tile, Goal goal,
                const BoundLevels& levels, const Strided& window, Workers& workers,
                const Progress& progress) {
  Parts parts;
  const double count = double(levels.bounds.size());
  for (size_t level = levels.bounds.size(); level--;) {
    const Bytes foreign = count > 1 ? levels.foreign_to(level, window) : Bytes();
    if (count > 1)
      tile.foreign = Strided::dense(foreign.data(), window.shape, 1).broadcast(tile.values.shape);
    (goal.measure == BPK_POINTWISE_ERROR ? goal.floor : goal.bound) = levels.bounds[level];
    const double done = double(parts.size());
    parts.push_back(encode_part(options, number++, tile,
                                for_component(goal.bound ? goal : Goal(), options.header), workers,
                                progress.between(done / count, (done + 1) / count)));
  }
  return parts;
}

// Borders between levels cost bytes and break repeats, so fewer levels may be smaller.
Parts mapped(const WriteOptions& options, int64_t number, const Input& tile, const Goal& goal,
             Workers& workers, const Progress& progress) {
  const Strided window = options.bound_map.window(options.header.part_region(number));
  const BoundLevels levels = BoundLevels::of(window, cell_count(tile.values.shape));
  Parts parts = by_levels(options, number, tile, goal, levels, window, workers, progress);
  if (levels.bounds.size() == 1) return parts;
  const auto try_levels = [&](const BoundLevels& fewer) {
    Parts other =
        by_levels(options, number, tile, goal, fewer, window, workers, progress.between(1, 1));
    if (size_of_all(other) < size_of_all(parts)) parts = std::move(other);
  };
  const bool repeats = Repetition::find(tile, workers).has_value();
  const BoundLevels fewest = levels.fewest();
  if (fewest.bounds != levels.bounds && (repeats || levels.bits_saved < kSureSaving))
    try_levels(fewest);
  if (repeats || !is_clearly_below_lossless(options, number, tile, size_of_all(parts), workers))
    try_levels({{0}});
  return parts;
}

Parts revised(const WriteOptions& options, int64_t number, Input tile, const Goal& goal,
              Workers& workers, const Progress& progress) {
  const Header& header = options.header;
  const Revision& revision = *options.revision;
  const auto first =
      revision.parts.begin() + number / (header.overlays + 1) * (revision.overlays + 1);
  Parts parts(first, first + revision.overlays + 1);
  for (EncodedPart& it : parts) it.reframe(header, number++);
  if (!revision.needs_overlay) return parts;
  tile.foreign = flags_of_part(revision.staying, header, number);
  parts.push_back(
      encode_part(options, number, tile, for_component(goal, header), workers, progress));
  return parts;
}

// What a few cells of a slice show.
struct Glance {
  double change = 0;  // between neighbours, on average
  double low = HUGE_VAL, high = -HUGE_VAL;
};

// Of the slices that have finite cells. Nothing below the bound counts.
std::vector<Glance> glance_at_slices(const Strided& values, CellType type, size_t axis,
                                     double bound) {
  Shape slice = values.shape;
  const int64_t slices = std::exchange(slice[axis], 1);
  const size_t along = size_t(std::max_element(slice.begin(), slice.end()) - slice.begin());
  --slice[along];
  std::vector<const uint8_t*> probes;
  for (const int64_t place : spread_places(kSliceLooks, cell_count(slice)))
    probes.push_back(cell_at(values, unravel(place, slice)));
  const auto value_of = [&](const uint8_t* cell) {
    return from_pattern(probe(values.device, cell, type.size), type).to_double();
  };
  std::vector<Glance> glances;
  for (int64_t index = 0; index < slices; ++index) {
    Glance it{bound / 16};
    for (const uint8_t* cell : probes) {
      cell += index * values.strides[axis];
      const double here = value_of(cell), next = value_of(cell + values.strides[along]);
      if (!std::isfinite(next - here)) continue;
      it.change += std::abs(next - here) / kSliceLooks;
      it.low = std::min(it.low, here - bound), it.high = std::max(it.high, here + bound);
    }
    if (it.low <= it.high) glances.push_back(it);
  }
  return glances;
}

// Whether they lie far apart, or one changes much faster.
bool are_unlike(const Glance& a, const Glance& b) {
  const double span = std::max(a.high, b.high) - std::min(a.low, b.low);
  return std::max(a.change, b.change) > kUnlike * std::min(a.change, b.change) ||
         span > kUnlike / 2 * std::max(a.high - a.low, b.high - b.low);
}

// Many slices that drift apart by degrees are levels of one field.
bool has_unlike_slices(const std::vector<Glance>& slices) {
  size_t neighbours = 0, pairs = 0;
  for (size_t n = 1; n < slices.size(); ++n)
    for (size_t other = 0; other < n; ++other)
      if (are_unlike(slices[n], slices[other])) ++pairs, neighbours += other + 1 == n;
  return slices.size() <= kFewSlices ? pairs : 5 * neighbours >= slices.size();
}

}  // namespace

Parts encode_tile(const WriteOptions& options, bool revises, int64_t number, const Input& tile,
                  Goal goal, Workers& workers, const Progress& progress) {
  const Header& header = options.header;
  Parts parts;
  if (revises) {
    parts = revised(options, number, tile, goal, workers, progress);
  } else if (options.bound_map) {
    parts = mapped(options, number, tile, goal, workers, progress);
  } else {
    Input cells = tile;
    if (options.exact) cells.exact = flags_of_part(*options.exact, header, number);
    parts.push_back(
        encode_part(options, number, cells, for_component(goal, header), workers, progress));
  }
  while (int(parts.size()) <= header.overlays)
    parts.push_back({empty_frame(number + int64_t(parts.size())), {}});
  return parts;
}

int overlays_for(const WriteOptions& options, const Shape& part_shape) {
  Header header;
  header.shape = options.header.shape, header.part_shape = part_shape;
  size_t most = 1;
  for (int64_t tile = 0, tiles = header.tiles(); tile < tiles; ++tile) {
    const Region region = header.part_region(tile);
    most = std::max(
        most,
        BoundLevels::of(options.bound_map.window(region), cell_count(region.shape)).bounds.size());
  }
  return int(most) - 1;
}

std::optional<size_t> axis_to_part(const WriteOptions& options, const Input& tile, const Goal& goal,
                                   Workers& workers) {
  const Shape& shape = tile.values.shape;
  const int64_t cells = cell_count(shape);
  for (size_t axis = shape.size(); axis--;) {
    const int64_t slices = shape[axis];
    if (slices < 2 || slices > kLongestParted || cells / slices < kFewestParted) continue;
    const double bound = goal.measure == BPK_POINTWISE_ERROR ? goal.floor : goal.bound;
    const auto glance = [&] {
      return glance_at_slices(tile.values, options.header.type(), axis, bound);
    };
    if (!has_unlike_slices(probing(tile.values.device, glance))) continue;
    // A box from the middle is coded both ways.
    Shape slice = shape;
    slice[axis] = 1;
    Region box =
        middle_box(slice, std::clamp<int64_t>(cells / slices / 16, 2 * kFewestParted, 1 << 15));
    WriteOptions trial = options;
    trial.coder = nullptr, trial.header.model.reset();
    if (trial.effort->thorough) trial.effort = &kDefaultEffort;
    const double share = double(cell_count(box.shape)) / double(cell_count(slice));
    Goal tried = for_component(goal, trial.header);
    tried.pinned = false;  // which spares it a lossless rival
    const auto size_of_box = [&] {
      trial.header.shape = trial.header.part_shape = box.shape;
      const EncodedPart it = encode_part(trial, 0, tile.window(box), tried, workers, {});
      return double(it.payload_size()) + share * double(it.frame.size());
    };
    double apart = 0;
    for (; box.start[axis] < slices; ++box.start[axis]) apart += size_of_box();
    box.start[axis] = 0, box.shape[axis] = slices;
    if (apart < kPartedShare * size_of_box()) return axis;
  }
  return {};
}

}  // namespace bpk
