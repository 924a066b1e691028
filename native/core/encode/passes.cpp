#include "encode/passes.hpp"

namespace bpk {
namespace {

constexpr Goal kLossless{BPK_ABS_ERROR, 0};
constexpr double kMeasureProgress = 0.1, kFitProgress = 0.9;

int64_t raw_size(const Header& header) {
  return capped_product(cell_count(header.shape), header.type().size + bool(header.fill));
}

Goal goal_at(int64_t fineness) { return {BPK_RMSE, size_of_setting(-fineness), false}; }

}  // namespace

int64_t allowed_size(const Header& header) {
  const int64_t raw = raw_size(header);
  return capped_sum(raw, 128 + raw / 1000 + int64_t(header.note.size()));
}

Passes::Passes(WriteOptions options) : options_(std::move(options)) {
  Header& header = options_.header;
  header.part_shape = choose_part_shape(header.shape, header.type().size, options_.part_size);
  if (header.mode == BPK_MAX_BYTES)
    try_goal(kLossless);
  else if (depends_on_range(header.mode))
    current_ = {Pass::kMeasure, {}, 0, kMeasureProgress};
  else if (header.mode == BPK_LOSSLESS)
    current_ = {Pass::kWrite, kLossless, 0, 1};
  else
    current_ = {Pass::kWrite, Goal{header.mode, header.bound}, 0, 1};
}

void Passes::finish(const PassResult& result) {
  Header& header = options_.header;
  if (current_->kind == Pass::kWrite) {
    review(result);
  } else if (current_->kind == Pass::kTry && current_->goal) {
    continue_fit(result.size);
  } else if (current_->kind == Pass::kTry) {
    current_->kind = Pass::kWrite;
    if (result.size >= written_size_) current_.reset();
  } else if (header.mode == BPK_MAX_BYTES) {
    begin_fit(result.extent);
  } else {
    header.resolved = result.extent.resolve(header.mode, header.bound);
    const Goal goal{header.mode == BPK_PSNR ? BPK_RMSE : BPK_ABS_ERROR, header.resolved};
    current_ = {Pass::kWrite, goal, kMeasureProgress, 1};
  }
}

void Passes::begin_fit(const Extent& extent) {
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
      budget ? double(std::min(size, allowed_size(options_.header))) / budget : double(size);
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
  if (!current_->goal) return current_.reset();
  if (header.model && (!written.modelled || written.size > allowed_size(header))) {
    // Any reader can decode tables, so the same pass runs again without the decoder.
    header.model.reset(), options_.coder = nullptr;
    return;
  }
  // Only very small parts cost this much, in their descriptors. The best effort must not stay just
  // within the limit where the default would pass it and get the smaller stream.
  const bool thorough = options_.effort->thorough;
  if (written.size <= (thorough ? raw_size(header) : allowed_size(header))) return current_.reset();
  header.part_shape = choose_part_shape(header.shape, header.type().size, kPartCells);
  current_->kind = thorough ? Pass::kTry : Pass::kWrite;
  current_->goal.reset();
}

}  // namespace bpk
