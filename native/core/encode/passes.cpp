#include "encode/passes.hpp"

#include <utility>

#include "encode/revision.hpp"
#include "encode/stored_overview.hpp"
#include "encode/tile_encoder.hpp"

namespace bpk {
namespace {

constexpr Goal kLossless{BPK_ABS_ERROR, 0};
constexpr double kMeasureProgress = 0.1, kFitProgress = 0.9;
// A slice with a bound of its own is a part if it has so many cells, and if there are few enough
// such slices or they are large.
constexpr int64_t kSmallSlice = 1 << 9, kLargeSlice = 1 << 14, kManySlices = 1 << 12;
// In octaves. Where the bounds differ more, prediction across large planes cannot make up for it.
constexpr double kWideSpread = 2;

int64_t raw_size(const Header& header) {
  return capped_product(cell_count(header.shape),
                        item_size(header.dtype) + header.components() * bool(header.fill));
}

Goal goal_at(int64_t fineness) { return {BPK_RMSE, size_of_setting(-fineness), false}; }

}  // namespace

int64_t allowed_size(const Header& header, bool overviews) {
  const int64_t raw = raw_size(header);
  const int64_t size = capped_sum(raw, 128 + raw / 1000 + int64_t(header.note.size()));
  return overviews ? capped_sum(size, size / kOverviewShare) : size;
}

Passes::Passes(WriteOptions options) : options_(std::move(options)) {
  Header& header = options_.header;
  arrange({choose_part_shape(header.shape, header.type().size, options_.part_size)});
  if (header.mode == BPK_MAX_BYTES)
    try_goal(kLossless);
  else if (depends_on_range(header.mode))
    current_ = {Pass::kMeasure, {}, 0, kMeasureProgress};
  else if (header.mode == BPK_LOSSLESS)
    begin_writing(kLossless, 0);
  else
    begin_writing({header.mode, header.bound, true, header.floor}, 0);
}

Shape Passes::slices() const {
  Shape counts = options_.header.shape;
  for (size_t axis = 0; axis < counts.size(); ++axis)
    if (!(options_.per_axes >> axis & 1)) counts[axis] = 1;
  return counts;
}

void Passes::arrange(const Arrangement& arrangement) {
  Header& header = options_.header;
  arrangement_ = arrangement;
  header.part_shape = arrangement.part_shape, header.overlays = arrangement.overlays;
  if (options_.overviews && cell_count(header.shape))
    header.overview_axes = choose_overview_axes(header.part_shape);
  if (options_.revision)
    header.rewritable = arrangement.revises && options_.revision->needs_overlay;
}

// Of parts that are one cell thick wherever `slices` is longer.
Shape Passes::sliced_shape(const Shape& slices) const {
  Shape slice = options_.header.shape;
  for (size_t axis = 0; axis < slice.size(); ++axis)
    if (slices[axis] > 1) slice[axis] = 1;
  return choose_part_shape(slice, options_.header.type().size, options_.part_size);
}

void Passes::begin_writing(const Goal& goal, double progress) {
  std::vector<Arrangement> ways;
  if (const auto& it = options_.revision)
    ways.push_back({it->part_shape, it->overlays + it->needs_overlay, true});
  if (const BoundMap& map = options_.bound_map) {
    const int64_t count = cell_count(map.shape()),
                  cells = cell_count(options_.header.shape) / count;
    const bool sliced =
        cells >= kLargeSlice || count == 1 || (cells >= kSmallSlice && count <= kManySlices);
    if (sliced) ways.push_back({sliced_shape(map.shape()), 0, false, true});
    const std::vector<int> roles = choose_axis_map(options_.header.shape).roles;
    bool whole_planes = cells >= kLargeSlice;
    for (size_t axis = 0; axis < roles.size(); ++axis)
      whole_planes &= map.shape()[axis] == 1 || roles[axis] < kY;
    if (count > 1 && !(whole_planes && map.spread() > kWideSpread))
      ways.push_back({arrangement_.part_shape, overlays_for(options_, arrangement_.part_shape)});
  }
  if (!ways.empty()) arrange(ways[0]), considered_ = true;
  if (ways.size() > 1) rival_ = ways[1];
  goal_ = goal;
  current_ = {Pass::kWrite, arranged_goal(), progress, rival_ ? (1 + progress) / 2 : 1};
}

// Only a bound on each value keeps the RMSE of some of a part's cells: a slice, or the valid ones.
Goal Passes::arranged_goal() const {
  Goal goal = goal_;
  const bool counts_some = options_.hides_cells || (options_.bound_map && !arrangement_.sliced);
  if (counts_some && goal.measure == BPK_RMSE) goal.measure = BPK_ABS_ERROR;
  return goal;
}

bool Passes::reconsider(const Input& tile, Workers& workers) {
  if (!current_->goal || std::exchange(considered_, true)) return false;
  const std::optional<size_t> axis = axis_to_part(options_, tile, *current_->goal, workers);
  if (!axis) return false;
  Shape slices(tile.values.shape.size(), 1);
  slices[*axis] = tile.values.shape[*axis];
  return arrange({sliced_shape(slices)}), true;
}

// A complex number's range is the larger of its components'.
void Passes::resolve(const std::vector<Extent>& extents) {
  Header& header = options_.header;
  const auto bounds =
      std::make_shared<std::vector<double>>(extents.size() / size_t(header.components()));
  const Exact share = share_of_range(header.mode, header.bound);
  for (size_t n = 0; n < extents.size(); ++n) {
    double& bound = (*bounds)[n / size_t(header.components())];
    bound = std::max(bound, (share * extents[n].width()).double_below());
    header.resolved = std::max(header.resolved, bound);
  }
  if (bounds->size() > 1)
    options_.bound_map =
        BoundMap(Strided::dense(bounds->data(), slices(), 8), bounds,
                 header.mode == BPK_PSNR ? EqualSlices::kApart : EqualSlices::kMerged);
  begin_writing({header.mode == BPK_PSNR ? BPK_RMSE : BPK_ABS_ERROR, header.resolved},
                kMeasureProgress);
}

void Passes::finish(const PassResult& result) {
  Header& header = options_.header;
  if (current_->kind == Pass::kWrite) {
    review(result);
  } else if (current_->kind == Pass::kTry && header.mode == BPK_MAX_BYTES && current_->goal) {
    continue_fit(result.size);
  } else if (current_->kind == Pass::kTry) {
    current_->kind = Pass::kWrite;
    if (result.size - result.overview_bytes >= values_size_) current_.reset();
  } else if (header.mode == BPK_MAX_BYTES) {
    begin_fit(result.extents);
  } else {
    resolve(result.extents);
  }
}

void Passes::begin_fit(const std::vector<Extent>& extents) {
  const Extent extent = extents.size() > 1 ? extents[0].joined(extents[1]) : extents[0];
  const Exact width = extent.width();
  if (!width) refuse_budget();
  // The coarsest goal may round the fills away too.
  std::vector<Number> values = extent.ends();
  values.insert(values.end(), extent.doubtful.begin(), extent.doubtful.end());
  const auto [lowest, highest] = std::minmax_element(values.begin(), values.end());
  const int64_t coarsest = -((highest->exact() - lowest->exact()).floor_log2() + 2) * kOctave;
  const double bits = 8 * options_.header.bound / double(cell_count(options_.header.shape));
  const auto start = int64_t((7 + bits - width.floor_log2()) * kOctave);
  search_.emplace(start, coarsest, 1074 * kOctave, 0.99, 10, 1 / (0.7 * bits + 1));
  try_goal(goal_at(search_->setting()));
}

void Passes::continue_fit(int64_t size) {
  const double budget = options_.header.bound;
  const double load =
      budget ? double(std::min(size, allowed_size(options_.header, options_.overviews))) / budget
             : double(size);
  last_size_ = size;
  if (!search_) {
    lossless_size_ = size;
    current_ = load <= 1 ? Pass{Pass::kWrite, kLossless, kFitProgress, 1}
                         : Pass{Pass::kMeasure, {}, tried_progress_, tried_progress_};
    return;
  }
  search_->report(load);
  if (!search_->done()) return try_goal(goal_at(search_->setting()));
  if (!search_->result()) refuse_budget();
  current_ = {Pass::kWrite, goal_at(*search_->result()), kFitProgress, 1};
}

// Nobody knows how many trials there will be, so each takes a fifth of the progress that is left.
void Passes::try_goal(const Goal& goal) {
  const double start = tried_progress_;
  tried_progress_ += (kFitProgress - start) / 5;
  current_ = {Pass::kTry, goal, start, tried_progress_};
}

void Passes::refuse_budget() const {
  const Header& header = options_.header;
  // The last trial was the coarsest.
  std::string message = "max_bytes=" + std::to_string(int64_t(header.bound)) +
                        " cannot be met: the minimum for this array is " +
                        std::to_string(std::min(lossless_size_, last_size_)) + " bytes";
  if (header.model)
    message += ", of which the embedded decoder takes " + std::to_string(header.model->size());
  fail(BPK_BAD_ARGUMENT, message);
}

void Passes::review(const PassResult& written) {
  Header& header = options_.header;
  written_size_ = written.size;
  // Overviews have no say in how the values are coded.
  const int64_t size = values_size_ = written.size - written.overview_bytes;
  // The same pass runs again without overviews that no tile, or too few, had the room for.
  if (header.overview_axes &&
      (!written.has_overview || written.overview_bytes > size / kOverviewShare))
    return drop_overviews();
  if (!current_->goal) return current_.reset();
  if (header.model && (!written.modelled || size > allowed_size(header))) {
    // Any reader can decode tables, so the same pass runs again without the decoder.
    header.model.reset(), options_.coder = nullptr;
    return;
  }
  // Only very small parts cost this much, in their descriptors. The best effort must not stay just
  // within the limit where the default would pass it and get the smaller stream.
  const bool thorough = options_.effort->thorough;
  if (rival_ && size <= allowed_size(header)) {
    arrange(*std::exchange(rival_, {}));
    current_ = {Pass::kTry, arranged_goal(), current_->stop, 1};
    return;
  }
  if (rival_) return arrange(*std::exchange(rival_, {})), void(current_->goal = arranged_goal());
  if (size <= (thorough ? raw_size(header) : allowed_size(header))) return current_.reset();
  arrange({choose_part_shape(header.shape, header.type().size, kPartCells)});
  current_->kind = thorough ? Pass::kTry : Pass::kWrite;
  current_->goal.reset();
}

}  // namespace bpk
