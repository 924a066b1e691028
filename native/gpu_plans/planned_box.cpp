#include "planned_box.hpp"

#include "grids.hpp"
#include "merges.hpp"

namespace bpk::gpu {
namespace {

// Looking a pattern up beats working it out, while the list stays in cache and is soon made.
constexpr int64_t kMaxListed = 1 << 14, kCellsPerListed = 64;

void plan_stored(PlannedBox& plan, const Header& header, const OpenPart& part, const Box& box) {
  const int64_t block_bytes = kStoredBlockCells * stored_cell_bytes(header);
  const int64_t first = box.start[kX] / kStoredBlockCells;
  const int64_t end = ceil_div(box.stop[kX], kStoredBlockCells);
  Flags groups(part.payload.checksums.size());
  for (int64_t it = first; it < end; ++it) groups[part.payload.group_at(it * block_bytes)] = 1;
  plan.take(part, groups, plan.options.whole_payload, !plan.options.verified);

  plan.source = plan.end() - first;
  for (int64_t it = first; it < end; ++it)
    plan.record({plan.place_of(part.payload_start + it * block_bytes)});
  const int size = header.type().size;
  const Code stored = Code(Family::kStored).with(stored_cell_bytes(header));
  plan.values = stored.with(0, size, false);
  plan.mask = header.fill ? stored.with(size, 1, true) : Code(Family::kMask).with(false);
  plan.frame.strides[kX] = 1;
}

class CodedPlanner {
 public:
  CodedPlanner(PlannedBox& plan, const OpenPart& part, const Box& box)
      : plan_(plan),
        part_(*part.coded),
        box_(box),
        stride_(aligned(cell_count(box.shape()))),
        selection_(part_),
        bands_(plan, part, selection_, plan.options.workgroup_bytes) {
    selection_.add(box);
    plan.take(part, selection_.groups(part.payload), plan.options.whole_payload,
              !plan.options.verified);
  }

  void run() {
    const Grid& grid = part_.grid;
    grid_ = record_grid(plan_, grid), palette_ = record_palette(plan_, part_);
    plan_.frame = Frame::dense(box_);
    plan_.mask = Code(Family::kMask).with(part_.special && part_.special->first_is_mask);
    if (part_.special) add_classes(*part_.special);
    const bool can_list = grid.words() == 1 && grid.size <= 4 && !part_.point_offsets &&
                          !part_.progression &&
                          int64_t(grid.last) < std::min(kMaxListed, stride_ / kCellsPerListed);
    if (can_list && can_be_direct()) return add_direct();
    const int64_t patches = part_.patches ? add_patches(*part_.patches) : -1;
    const int64_t words = add_values();
    if (part_.corrections) add_corrections(*part_.corrections, words);
    can_list&& patches < 0 ? finish_listed(words) : finish_coded(words, patches);
  }

 private:
  int64_t classes() const { return part_.special ? int64_t(part_.special->palette.size()) : 0; }

  bool can_be_direct() const {
    return plan_.options.may_be_direct && !part_.pyramid && !part_.special &&
           !part_.values.uses_model(0) && part_.values.bands[0].span();
  }

  void add_direct() {
    const LayerUse use{kBlocks, false, -1, list_patterns(), int64_t(part_.grid.last)};
    plan_.direct_jobs.push_back(bands_.add(part_.values, {{box_, 0}}, use));
    if (!part_.patches) return;
    if (const Box entries = entries_of(*part_.patches); entries.shape()[kX])
      plan_.direct_jobs.push_back(scatter(*part_.patches, entries, 1, 0, 0, true));
  }

  // For bands that the values do not wait for, each with room of its own.
  Numbers add_aside(const Layer& layer, const Box& box) {
    std::vector<Window> windows;
    Numbers targets;
    for (size_t band = 0; band < layer.bands.size(); ++band)
      windows.push_back({box, targets.emplace_back(plan_.reserve(cell_count(box.shape())))});
    bands_.add(layer, windows, {kBlocks, true});
    return targets;
  }

  void add_classes(const SpecialCells& special) {
    const Box box = special_window(special, decoded_window(part_, box_));
    const int64_t target = plan_.reserve(cell_count(box.shape()));
    // They must be known before the values that they are holes in.
    bands_.add(special.layer, {{box, target}},
               part_.pyramid ? LayerUse{kBlocks, true} : LayerUse{kHoles});
    plan_.class_frame = Frame::dense(box, target);
  }

  // Returns the address of the box's first words.
  int64_t add_values() {
    std::vector<Window> windows;
    LayerUse use;
    int64_t words = plan_.scratch;
    if (part_.pyramid) {
      words = plan_merges(plan_, *part_.pyramid, box_, windows);
    } else {
      for (int word = 0; word < part_.grid.words(); ++word)
        windows.push_back({box_, plan_.reserve(stride_)});
      if (const auto& [origin, strides] = plan_.class_frame; part_.special)
        use.holes = plan_.record({origin, strides[kBatch], strides[kZ], strides[kY]});
    }
    bands_.add(part_.values, windows, use);
    return words;
  }

  // The stretch of the lists that holds the entries of the box's tiles.
  Box entries_of(const Sparse& sparse) const {
    const int64_t first = sparse.bounds[size_t(sparse.tiles.number_at(box_.start))];
    int64_t end = first;
    sparse.tiles.each_touching(box_.start, box_.shape(), [&](int64_t tile, const Index&) {
      const int64_t stop = sparse.bounds[size_t(tile) + 1];
      if (sparse.bounds[size_t(tile)] < stop) end = stop;
    });
    return {{0, 0, 0, first}, {1, 1, 1, end}};
  }

  void add_corrections(const Sparse& sparse, int64_t words) {
    if (const Box entries = entries_of(sparse); entries.shape()[kX])
      scatter(sparse, entries, 0, words, part_.grid.correction);
  }

  // Spreads them out over the box, if it has any.
  int64_t add_patches(const Sparse& sparse) {
    const Box entries = entries_of(sparse);
    if (!entries.shape()[kX]) return -1;
    const int64_t words = 1 + (part_.grid.size == 8), target = plan_.reserve(words * stride_);
    plan_.fill(target, words * stride_, 0);
    scatter(sparse, entries, words, target, target + stride_);
    return target;
  }

  // Returns the address of its job.
  int64_t scatter(const Sparse& sparse, const Box& entries, int64_t patch_words, int64_t target,
                  int64_t second, bool is_direct = false) {
    const Index &tile = sparse.tiles.tile, &start = box_.start, shape = box_.shape();
    const Numbers lists = add_aside(sparse.layer, entries);
    const int64_t plane = shape[kY] * shape[kX];
    Task task{kScatter, Code(Family::kScatter).with(patch_words, is_direct), 0,
              plan_.record({target, shape[kZ] * plane, plane, shape[kX]})};
    task.is_direct = is_direct;
    plan_.record(lists);
    plan_.record({second, start[kZ] % tile[kZ], start[kY] % tile[kY], start[kX] % tile[kX],
                  shape[kZ], shape[kY], shape[kX], tile[kZ], tile[kY], tile[kX]});
    sparse.tiles.each_touching(start, shape, [&](int64_t number, const Index&) {
      const int64_t* bounds = &sparse.bounds[size_t(number)];
      plan_.record({bounds[0] - entries.start[kX], bounds[1] - bounds[0]});
      ++task.groups;
    });
    plan_.tasks.push_back(task);
    return task.job;
  }

  int64_t list_patterns() {
    const int64_t last = int64_t(part_.grid.last), length = last + 1 + classes();
    const int64_t target = plan_.reserve(length);
    plan_.tasks.push_back({kPrepare, with_grid(Code(Family::kPatterns), part_.grid),
                           ceil_div(length, kPatternLanes),
                           plan_.record({grid_, palette_, last, length, target})});
    return target;
  }

  void finish_listed(int64_t words) {
    plan_.source = plan_.record({words, list_patterns(), int64_t(part_.grid.last), classes()});
    plan_.values = Code(Family::kListed).with(part_.grid.size, classes() > 0);
  }

  void finish_coded(int64_t words, int64_t patches) {
    const auto& [offsets, formula] = std::tie(part_.point_offsets, part_.progression);
    const Numbers nudges =
        offsets ? add_aside(*offsets, whole(offsets->bands[0].blocks.shape)) : Numbers(2);
    const int64_t terms = formula ? record_progression(plan_, part_, box_) : 0;
    plan_.source = plan_.record(
        {grid_, words, stride_, palette_, classes(), patches, nudges[0], nudges[1], terms});
    const int form = formula ? 1 + formula->divides + 2 * formula->single : 0;
    plan_.values = with_grid(Code(Family::kCoded), part_.grid)
                       .with(classes() > 0, patches >= 0, bool(offsets), form);
  }

  PlannedBox& plan_;
  const CodedPart& part_;
  const Box box_;
  const int64_t stride_;  // from each of a cell's words to the next
  BlockSelection selection_;
  BandPlanner bands_;
  int64_t grid_ = 0, palette_ = 0;  // the addresses of their records
};

}  // namespace

AxisMap axes_of(const OpenPart& part) {
  if (part.coded) return part.coded->axes;
  return {part.shape, std::vector<int>(part.shape.size(), kX)};
}

PlannedBox::PlannedBox(const bpk_stream& stream, const OpenPart& part, const Box& box,
                       BoxOptions given)
    : options(given) {
  if (part.coded) {
    model = stream.models.checked_model(part.coded->values);
    CodedPlanner(*this, part, box).run();
  } else {
    plan_stored(*this, stream.header, part, box);
  }
}

}  // namespace bpk::gpu
