#include "planner.hpp"

#include "decode/reads.hpp"

namespace bpk::gpu {
namespace {

// How far it plans ahead. The cells bound the memory that descriptors and plans take.
constexpr int64_t kTilesAhead = 1024, kCellsAhead = kMaxPartCells;
// Less is parsed and planned before a thread has started. A tile counts as some cells more.
constexpr int64_t kCellsPerThread = 1 << 25, kTileCells = 1 << 20, kMaxPlanningThreads = 8;

SharedPart parsed(const Read& read, int64_t number) {
  Workers alone;
  const auto inspected = inspection(*read.stream, number, 1, nullptr, false);
  expect(inspected->step({}, read.budget, alone, {}).empty(), "the stream is cut short");
  return inspected->last_part;
}

}  // namespace

Planner::Planner(std::vector<Read> reads, Setting setting, int threads)
    : reads_(std::move(reads)), setting_(setting), threads_(threads) {
  // Each output would need a launch of its own, and those of blocks are long.
  setting_.may_be_direct = std::all_of(reads_.begin(), reads_.end(), [&](const Read& it) {
    return it.values.memory == reads_[0].values.memory;
  });
}

std::optional<Batch> Planner::next(const FetchPart& fetch) {
  std::vector<OwnedPiece> pieces;
  Sizes sizes;
  for (;; planned_.pop_front()) {
    if (planned_.empty()) plan_ahead(fetch);
    if (planned_.empty()) break;
    Share& share = planned_.front();
    if (share.error) failed_ = share.owner, std::rethrow_exception(share.error);
    while (share.taken < share.pieces.size()) {
      Piece& piece = share.pieces[share.taken];
      sizes = sizes + piece.plan->sizes();
      if (sizes.largest() > setting_.room && !pieces.empty()) return Batch(reads_, pieces);
      pieces.push_back({std::move(piece), share.owner});
      const double fraction = double(++share.taken) / double(share.pieces.size());
      done_ = share.start + fraction * (share.stop - share.start);
    }
  }
  if (pieces.empty()) return {};
  return Batch(reads_, pieces);
}

void Planner::plan_ahead(const FetchPart& fetch) {
  int64_t cells = 0, fresh = 0;
  while (int64_t(planned_.size()) < kTilesAhead && cells < kCellsAhead) {
    while (tile_ == tiles_ && owner_ + 1 < int64_t(reads_.size())) begin_read();
    if (tile_ == tiles_) break;
    Share& share = planned_.emplace_back(next_share());
    const Read& read = reads_[size_t(failed_ = share.owner)];
    const Header& header = read.stream->header;
    const int64_t each = header.parts_per_tile();
    const int64_t own = each * cell_count(header.part_shape);
    cells += own, fresh += read.upload ? 0 : own + kTileCells;
    for (int64_t part = 0; !read.upload && !read.is_in_memory() && part < each; ++part)
      share.parts.push_back(fetch(share.owner, share.tile * each + part));
  }
  const int64_t most = std::min<int64_t>(threads_, kMaxPlanningThreads);
  Workers(int(std::clamp<int64_t>(fresh / kCellsPerThread, 1, most)))
      .each(int64_t(planned_.size()), [&](int64_t number) {
        Share& share = planned_[size_t(number)];
        try {
          plan(share);
        } catch (...) {
          share.error = std::current_exception();  // so that the first is raised, on any thread
        }
      });
}

void Planner::begin_read() {
  const Read& read = reads_[size_t(++owner_)];
  const auto is_empty = [](const Taken& it) { return !it.count; };
  // If one axis is empty, the others may have any number of parts.
  tile_ = 0, tiles_ = std::none_of(read.sides.begin(), read.sides.end(), is_empty);
  crossed_.resize(read.sides.size());
  for (size_t axis = 0; tiles_ && axis < crossed_.size(); ++axis) {
    const Taken& side = read.sides[axis];
    const int64_t length = read.stream->header.part_shape[axis];
    crossed_[axis].clear();
    for (int64_t done = 0, count; done < side.count; done += count) {
      const int64_t index = side.start + done * side.step, start = index % length;
      count = std::min(ceil_div(length - start, side.step), side.count - done);
      crossed_[axis].push_back({index / length, {start, count > 1 ? side.step : 1, count, done}});
    }
    tiles_ *= int64_t(crossed_[axis].size());
  }
}

Planner::Share Planner::next_share() {
  const Header& header = reads_[size_t(owner_)].stream->header;
  const auto fraction = [&](int64_t tile) {
    return (double(owner_) + double(tile) / double(tiles_)) / double(reads_.size());
  };
  Share share{owner_, 0, std::vector<Taken>(crossed_.size()), fraction(tile_), fraction(tile_ + 1)};
  int64_t rest = tile_++, span = 1;
  for (size_t axis = crossed_.size(); axis--;) {
    const auto count = int64_t(crossed_[axis].size());
    const auto& [place, side] = crossed_[axis][size_t(rest % count)];
    share.sides[axis] = side, share.tile += place * span;
    rest /= count, span *= ceil_div(header.shape[axis], header.part_shape[axis]);
  }
  return share;
}

void Planner::plan(Share& share) const {
  const Read& read = reads_[size_t(share.owner)];
  const int64_t each = read.stream->header.parts_per_tile();
  for (int64_t place = 0; place < each; ++place) {
    const int64_t number = share.tile * each + place;
    const SharedPart part = read.upload           ? read.upload->parts[size_t(number)]
                            : read.is_in_memory() ? parsed(read, number)
                                                  : std::move(share.parts[size_t(place)]);
    add_pieces(share.pieces, read, *part, share.sides, setting_);
  }
}

}  // namespace bpk::gpu
