#include "pieces.hpp"

#include "base/cache_lock.hpp"

namespace bpk::gpu {
namespace {

constexpr int64_t kWorthSkipping = 1 << 18;  // cells in a gap
constexpr int64_t kMaxCellBytes =
    128;  // a plan that takes more for each cell is mostly fixed costs

using Sides = std::vector<Taken>;

// Coded slices among which are all that stand at the indices taken.
Taken sources_of(const Repeat& repeat, const Taken& taken) {
  const int64_t first = (taken.start + repeat.phase) / repeat.run;
  const int64_t last = (taken.last() + repeat.phase) / repeat.run;
  int64_t low = first % repeat.period, high = last % repeat.period;
  if (first / repeat.period != last / repeat.period) low = 0, high = repeat.period - 1;
  if (const auto table = repeat.table.begin(); !repeat.table.empty()) {
    const auto [least, most] = std::minmax_element(table + low, table + high + 1);
    low = *least, high = *most;
  }
  return {low, 1, high - low + 1, 0};
}

class Cutter {
 public:
  Cutter(std::vector<Piece>& pieces, const Read& read, const OpenPart& part, const Setting& setting)
      : pieces_(pieces),
        read_(read),
        part_(part),
        setting_(setting),
        place_(read.stream->header.place_of(part.number)),
        axes_(axes_of(part)),
        has_repeats_(part.coded && !part.coded->repeats.empty()),
        factors_(axes_.roles.size()) {
    for (size_t axis = factors_.size(); axis--;) {
      factors_[axis] = shape_[role(axis)];
      shape_[role(axis)] *= axes_.part_shape[axis];
    }
  }

  void add(const Sides& sides) {
    const Sides distinct = distinct_of(sides);
    const Box box = bounding_box(has_repeats_ ? distinct : sides);
    const Index extents = box.shape();
    const Index reach = part_.coded ? bpk::reach(*part_.coded) : Index{1, 1, 1, kStoredBlockCells};
    // Of the axes that share a role, only the outermost can be cut to shrink the box.
    Index outermost{-1, -1, -1, -1};
    for (size_t axis = sides.size(); axis--;)
      if (sides[axis].count > 1 && axes_.part_shape[axis] > 1)
        outermost[role(axis)] = int64_t(axis);

    int longest = -1;
    for (int its = 0; its < 4; ++its) {
      if (outermost[its] < 0) continue;
      const auto axis = size_t(outermost[its]);
      const int64_t span = sides[axis].count * sides[axis].step * factors_[axis];
      const int64_t gap = span - extents[its] - reach[its];
      if (!has_repeats_ && gap > reach[its] && gap * cost(extents, reach, its) > kWorthSkipping)
        return cut(sides, axis, 1);
      if (longest < 0 || extents[its] * reach[longest] > extents[longest] * reach[its])
        longest = its;
    }

    const std::optional<DirectOutput> direct = direct_output(sides);
    std::shared_ptr<const PlannedBox> plan = planned(box, bool(direct));
    const int64_t size = plan->sizes().largest();
    const bool shrinks = size > setting_.room && size < kMaxCellBytes * cell_count(extents);
    if (longest >= 0 && (shrinks || size > setting_.buffer_bytes)) {
      const auto axis = size_t(outermost[longest]);
      plan = nullptr;
      return cut(sides, axis, (sides[axis].count + 1) / 2);
    }
    if (size > setting_.buffer_bytes) throw BufferTooSmall{size, setting_.buffer_bytes};
    Piece& piece =
        pieces_.emplace_back(Piece{std::move(plan), {}, direct.value_or(DirectOutput{})});
    add_outputs(piece, box, sides, distinct);
  }

 private:
  int role(size_t axis) const { return axes_.roles[axis]; }

  // The cells that are decoded for each place along one axis.
  static int64_t cost(const Index& extents, const Index& reach, int along) {
    int64_t cells = 1;
    for (int axis = 0; axis < 4; ++axis)
      if (axis != along) cells *= std::max(extents[axis], reach[axis]);
    return cells;
  }

  Sides distinct_of(const Sides& sides) const {
    Sides distinct;
    for (size_t axis = 0; has_repeats_ && axis < sides.size(); ++axis)
      distinct.push_back(sources_of(part_.coded->repeats[axis], sides[axis]));
    return distinct;
  }

  Box bounding_box(const Sides& sides) const {
    Box box{{}, {1, 1, 1, 1}};
    for (size_t axis = 0; axis < sides.size(); ++axis) {
      box.start[role(axis)] += sides[axis].start * factors_[axis];
      box.stop[role(axis)] += sides[axis].last() * factors_[axis];
    }
    return box;
  }

  void cut(Sides sides, size_t axis, int64_t size) {
    const auto [start, step, count, placed] = sides[axis];
    for (int64_t at = 0; at < count; at += size) {
      sides[axis] = {start + at * step, step, std::min(size, count - at), placed + at};
      add(sides);
    }
  }

  std::shared_ptr<const PlannedBox> planned(const Box& box, bool may_be_direct) const {
    Upload* const upload = read_.upload;
    const bool is_whole = box == whole(shape_);
    // An uploaded payload that is taken whole can be used where it lies.
    const bool whole_payload = is_whole || (upload && part_.payload.size() <= setting_.room / 2);
    const BoxOptions options{setting_.workgroup_bytes, bool(upload), whole_payload, may_be_direct};
    const auto kept = upload && is_whole ? &upload->plans[size_t(part_.number)] : nullptr;
    if (kept)
      if (const auto lock = lock_caches(); *kept && (*kept)->options == options) return *kept;
    auto plan = std::make_shared<const PlannedBox>(*read_.stream, part_, box, options);
    if (auto last = plan; kept) {
      const auto lock = lock_caches();
      kept->swap(last);
    }
    return plan;
  }

  static int64_t first_place(const Target& target, const Sides& sides) {
    int64_t place = target.offset;
    for (size_t axis = 0; axis < sides.size(); ++axis)
      place += sides[axis].placed * target.strides[axis];
    return place;
  }

  // If the sides take a whole box, and its rows are dense words within one segment of the output.
  std::optional<DirectOutput> direct_output(const Sides& sides) const {
    const Target& target = read_.values;
    if (!setting_.may_be_direct || has_repeats_ || item_size(read_.stream->header.dtype) != 4 ||
        place_.overlay)
      return {};
    Index lengths{1, 1, 1, 1}, strides{0, 0, 0, 1};
    const int64_t first = first_place(target, sides);
    int64_t lowest = first, highest = first;
    for (size_t axis = sides.size(); axis--;) {
      const int64_t count = sides[axis].count, stride = target.strides[axis];
      const int its = role(axis);
      if (count == 1) continue;
      if (lengths[its] == 1 && its != kX) strides[its] = stride;
      if (sides[axis].step * factors_[axis] != lengths[its] ||
          stride != strides[its] * lengths[its])
        return {};
      lengths[its] *= count;
      (stride < 0 ? lowest : highest) += (count - 1) * stride;
    }
    const int64_t cells = target.segment_cells, segment = lowest / cells;
    if (segment != highest / cells) return {};
    return {{{target.memory, segment}, {first % cells, strides[kBatch], strides[kZ], strides[kY]}}};
  }

  // The two places of the box's first cell, the axes from the last on, and their tables.
  int64_t record_repeats(Piece& piece, const Places& first, const Sides& distinct) const {
    constexpr int64_t kAxisWords = 8;
    const auto is_long = [](int64_t length) { return length > 1; };
    const int64_t count = std::count_if(part_.shape.begin(), part_.shape.end(), is_long);
    const int64_t address = piece.walks.record({first.source, first.classes, count});
    Numbers tables;
    for (size_t axis = distinct.size(); axis--;) {
      if (!is_long(part_.shape[axis])) continue;
      const Repeat& it = part_.coded->repeats[axis];
      const int64_t table = it.table.empty() ? 0 : 3 + count * kAxisWords + int64_t(tables.size());
      const Places strides = strides_along(*piece.plan, axis, 1);
      piece.walks.record({part_.shape[axis], it.run, it.phase, it.period, table,
                          distinct[axis].start, strides.source, strides.classes});
      tables.insert(tables.end(), it.table.begin(), it.table.end());
    }
    piece.walks.record(tables);
    return address;
  }

  Places strides_along(const PlannedBox& plan, size_t axis, int64_t step) const {
    step *= factors_[axis];
    return {step * plan.frame.strides[role(axis)], step * plan.class_frame.strides[role(axis)], 0};
  }

  void add_outputs(Piece& piece, const Box& box, const Sides& sides, const Sides& distinct) const {
    const PlannedBox& plan = *piece.plan;
    piece.walks.first = plan.end();
    Places first{plan.frame.place_of(box.start), plan.class_frame.place_of(box.start), 0};
    Walk walk{{}, place_.overlay, plan.source, -1, part_.coded ? part_.coded->transparent() : 0};
    // With repeats, places count the part's own cells, and their record leads on from those.
    if (has_repeats_) walk.repeats = record_repeats(piece, first, distinct);

    const auto add = [&](Code kernel, const Target& target) {
      Places corner = has_repeats_ ? Places{} : first;
      std::vector<WalkAxis> axes;
      axes.reserve(sides.size() + 2);
      int64_t span = 1;
      for (size_t axis = sides.size(); axis--; span *= part_.shape[axis]) {
        const Taken& it = sides[axis];
        Places strides = strides_along(plan, axis, it.step);
        if (has_repeats_) strides = {it.step * span, 0, 0}, corner.source += it.start * span;
        strides.out = target.strides[axis];
        if (it.count > 1) axes.push_back({it.count, strides});
      }
      walk.kernel = kernel, corner.out = first_place(target, sides);
      add_walks(piece.walks, walk, target, corner, std::move(axes));
    };
    if (read_.stream->header.components() > 1)
      add(plan.values, read_.values.component(place_.component));
    else if (plan.direct_jobs.empty())
      add(plan.values, read_.values);
    if (read_.mask && !place_.component) add(plan.mask, *read_.mask);
  }

  std::vector<Piece>& pieces_;
  const Read& read_;
  const OpenPart& part_;
  const Setting& setting_;
  const PartPlace place_;
  const AxisMap axes_;
  const bool has_repeats_;
  Shape factors_;  // how far a step along each axis goes on the one that it is merged into
  Index shape_{1, 1, 1, 1};
};

}  // namespace

void add_pieces(std::vector<Piece>& pieces, const Read& read, const OpenPart& part,
                const std::vector<Taken>& sides, const Setting& setting) {
  if (!part.is_empty) Cutter(pieces, read, part, setting).add(sides);
}

}  // namespace bpk::gpu
