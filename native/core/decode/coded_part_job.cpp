// Reads selections from a coded part. Those that lie close together are decoded as one box.
#include "decode/box_decoder.hpp"
#include "decode/grouping.hpp"
#include "decode/part_job.hpp"
#include "decode/share_decoder.hpp"

namespace bpk {
namespace {

constexpr int64_t kMaxGroupCells = 1 << 20, kGroupBytesPerCell = 32;
constexpr int64_t kTasksPerThread = 4;

// Copies selections out of a decoded box, which is dense.
class BoxCopier {
 public:
  // Cells that `marks` has as transparent are left out.
  BoxCopier(const Region& box, int size, const char* values, const uint8_t* marks,
            bool has_transparent)
      : box_(box), size_(size), values_(values), marks_(marks), has_transparent_(has_transparent) {}

  void copy(const Side* sides, const Selections::Target& target) {
    int64_t first = 0, stride = 1;
    axes_.assign(1, {0, 1, 1, 0, 0});
    for (size_t axis = box_.shape.size(); axis--; stride *= box_.shape[axis]) {
      Side side = sides[axis];
      first += (side.start - box_.start[axis]) * stride;
      if (side.count == 1) continue;
      side.step *= stride;
      Side& inner = axes_.back();
      const auto follows = [&](int64_t Side::* it) { return side.*it == inner.*it * inner.count; };
      if (inner.count == 1)
        inner = side;
      else if (follows(&Side::step) && follows(&Side::stride) && follows(&Side::mask_stride))
        inner.count *= side.count;
      else
        axes_.push_back(side);
    }
    walk(axes_.size() - 1, first, target.data, target.mask);
  }

 private:
  void walk(size_t axis, int64_t first, char* to, uint8_t* mask) const {
    const Side& side = axes_[axis];
    if (!axis && !has_transparent_) return copy_row(first, side.count, to, mask);
    for (int64_t i = 0; i < side.count; ++i) {
      const int64_t place = first + i * side.step;
      uint8_t* const its_mask = mask ? mask + i * side.mask_stride : nullptr;
      if (axis)
        walk(axis - 1, place, to + i * side.stride, its_mask);
      else if (marks_[place] != kTransparentMark)
        copy_row(place, 1, to + i * side.stride, its_mask);
    }
  }

  void copy_row(int64_t first, int64_t count, char* to, uint8_t* mask) const {
    const Side& row = axes_[0];
    copy_strided(values_ + first * size_, row.step * size_, to, row.stride, count, size_);
    if (mask) copy_strided(marks_ + first, row.step, mask, row.mask_stride, count, 1);
  }

  const Region& box_;
  const int size_;
  const char* const values_;
  const uint8_t* const marks_;
  const bool has_transparent_;
  std::vector<Side> axes_;  // the fastest first; their steps count the box's cells
};

class CodedPartJob : public PartJob {
 public:
  CodedPartJob(bpk_stream& stream, const OpenPart& part, Selections shares, int threads,
               Budget budget, bool marks_classes)
      : marking_{bool(stream.header.fill), marks_classes},
        stream_(stream),
        part_(part),
        coded_(*part.coded),
        shares_(std::move(shares)),
        blocks_(coded_),
        room_(budget.share()) {
    const int64_t most = std::clamp<int64_t>(room_ / kGroupBytesPerCell, 1, kMaxGroupCells);
    groups_ = shares_.size() == 1
                  ? std::vector<Group>{{{}, {0}}}
                  : cut_and_group(shares_, BoxCosts::of(coded_, part.shape, most), budget);
    has_marks_ = coded_.transparent();
    for (size_t number = 0; number < shares_.size(); ++number)
      has_marks_ |= bool(shares_.target(number).mask);
    for (const Group& group : groups_) {
      // The memory is taken only once the budget has allowed it.
      alignas(8) static char anywhere;
      const auto needs =
          decoder(group, &anywhere, reinterpret_cast<uint8_t*>(&anywhere))->plan(blocks_, threads);
      const int64_t own = gathered_cells(group) * (coded_.grid.size + has_marks_);
      scratch_bytes = std::max(scratch_bytes, needs.scratch_bytes + own);
      effort = capped_sum(effort, needs.effort);
    }
    side_by_side_ = int64_t(groups_.size()) >= threads && scratch_bytes <= room_ / threads;
    if (side_by_side_) scratch_bytes *= threads;
    scratch_bytes += std::min(blocks_.shared_bytes(), room_);
    extract = Extract(part.payload, blocks_.groups(part.payload));
  }

  void run(const LoadedPayload& payload, bool is_small, Workers& workers,
           const Progress& progress) const override {
    const LoadedPart loaded(part_, payload, stream_.models, &blocks_, room_);
    const int64_t count = int64_t(groups_.size());
    if (side_by_side_ && workers.count() > 1) {
      // Neighbours share blocks, so a thread that takes them in a row seldom waits for another.
      const int64_t tasks = std::min(count, kTasksPerThread * workers.count());
      const auto job = [&](int64_t task) {
        Workers alone;
        for (int64_t it = count * task / tasks; it < count * (task + 1) / tasks; ++it)
          read(loaded, groups_[size_t(it)], false, count < 2 * tasks ? workers : alone,
               progress.standing());
      };
      workers.each(tasks, job, progress);
    } else {
      for (int64_t it = 0; it < count; ++it)
        read(loaded, groups_[size_t(it)], is_small, workers,
             progress.between(double(it) / double(count), double(it + 1) / double(count)));
    }
    stream_.blocks_decoded += loaded.blocks_decoded();
  }

 private:
  // A lone member goes straight to its output.
  static int64_t gathered_cells(const Group& group) {
    return group.members.size() > 1 ? cell_count(group.box.shape) : 0;
  }

  std::unique_ptr<ShareDecoder> decoder(const Group& group, char* values, uint8_t* marks) const {
    Selection share{std::vector<Side>(shares_.rank()), values, has_marks_ ? marks : nullptr};
    if (!gathered_cells(group)) {
      shares_.get(group.members[0], share);
    } else {
      int64_t cells = 1;
      for (size_t axis = share.sides.size(); axis--; cells *= group.box.shape[axis])
        share.sides[axis] = {group.box.start[axis], 1, group.box.shape[axis],
                             cells * coded_.grid.size, has_marks_ ? cells : 0};
    }
    const bool is_direct = coded_.repeats.empty() && !coded_.transparent();
    return (is_direct ? boxed_share : spread_share)(part_, share, marking_);
  }

  void read(const LoadedPart& loaded, const Group& group, bool is_small, Workers& workers,
            const Progress& progress) const {
    const int64_t cells = gathered_cells(group);
    if (!cells) return decoder(group, nullptr, nullptr)->run(loaded, is_small, workers, progress);
    const int size = coded_.grid.size;
    const auto values = Array<char>::empty({1, 1, 1, cells * size});
    const auto marks = has_marks_ ? Array<uint8_t>::empty({1, 1, 1, cells}) : Array<uint8_t>();
    if (coded_.transparent()) std::fill_n(marks.data, cells, kTransparentMark);
    decoder(group, values.data, marks.data)->run(loaded, is_small, workers, progress);
    BoxCopier copier(group.box, size, values.data, marks.data, coded_.transparent());
    for (size_t member : group.members) copier.copy(shares_.sides(member), shares_.target(member));
  }

  const Marking marking_;
  bpk_stream& stream_;
  const OpenPart& part_;
  const CodedPart& coded_;
  Selections shares_;
  BlockSelection blocks_;
  const int64_t room_;  // for shared blocks, and as much for the threads' groups
  std::vector<Group> groups_;
  bool has_marks_, side_by_side_;
};

}  // namespace

std::unique_ptr<PartJob> coded_part_job(bpk_stream& stream, const OpenPart& part, Selections shares,
                                        int threads, Budget budget, bool marks_classes) {
  return std::make_unique<CodedPartJob>(stream, part, std::move(shares), threads, budget,
                                        marks_classes);
}

}  // namespace bpk
