#include "decode/plan.hpp"

#include "decode/block_selection.hpp"
#include "program/model.hpp"

namespace bpk {
namespace {

// Lists the ranges and groups that a plan needs, and finds blocks in them.
class Placer {
 public:
  Placer(BoxPlan& plan, const Flags& wanted, bool whole_payload) : plan_(plan) {
    const PayloadIndex& payload = plan.part->payload;
    if (whole_payload)
      add_range(0, payload.size());
    else
      for (const Extract::Stretch& it : Extract(payload, wanted).stretches)
        add_range(it.start, it.size);
    for (size_t group = 0; group < wanted.size(); ++group) {
      const int64_t start = payload.bounds[group], size = payload.bounds[group + 1] - start;
      if (wanted[group])
        plan.groups.push_back({word_of(start), size / 2, payload.checksums[group]});
    }
  }

  // `offset` counts bytes of the payload, and lies in a range.
  int64_t word_of(int64_t offset) const {
    const int64_t start = plan_.part->payload_start + offset;
    const auto range = std::partition_point(plan_.ranges.begin(), plan_.ranges.end() - 1,
                                            [&](const auto& it) { return it.stop <= start; });
    return (range->place + start - range->start) / 2;
  }

 private:
  void add_range(int64_t offset, int64_t size) {
    const int64_t start = plan_.part->payload_start + offset;
    plan_.ranges.push_back({start, start + size, plan_.buffer_size + start % 4});
    plan_.buffer_size += 4 * ceil_div(start % 4 + size, 4);
  }

  BoxPlan& plan_;
};

void plan_stored(BoxPlan& plan, const Header& header, const Box& box, bool whole_payload) {
  const PayloadIndex& payload = plan.part->payload;
  const Numbers sizes = stored_block_sizes(header, cell_count(plan.part->shape));
  const int64_t first = box.start[kX] / kStoredBlockCells;
  const int64_t end = ceil_div(box.stop[kX], kStoredBlockCells);
  Flags groups(payload.checksums.size());
  for (int64_t block = first; block < end; ++block) groups[payload.group_at(block * sizes[0])] = 1;
  const Placer placer(plan, groups, whole_payload);
  for (int64_t size : sizes) plan.blocks.push_back({-1, size / 2, 0, 0});
  for (int64_t block = first; block < end; ++block)
    plan.blocks[size_t(block)].start = placer.word_of(block * sizes[0]);
}

// Adds the nodes that make a box of a pyramid, and returns the number of the last.
int64_t add_tree(std::vector<PlannedNode>& tree, const Pyramid& pyramid, const Box& box,
                 size_t first_band) {
  const auto add = [&](const PlannedNode& node) {
    tree.push_back(node);
    return int64_t(tree.size()) - 1;
  };
  const auto add_band = [&](size_t band, const Box& window) {
    return add({window.shape(), int64_t(first_band + band), 0, 0, 0, 0, 0});
  };
  const std::vector<Box> windows = pyramid.windows(box);
  Numbers halves{add_band(pyramid.leaves().size() - 1, windows.back())};
  for (size_t level = pyramid.levels().size(); level--;) {
    const Box &merged = windows[level], &halved = windows[level + 1];
    for (const Pyramid::Detail& detail : pyramid.details(level)) {
      const Box window = intersection(halved, whole(detail.shape));
      halves.push_back(detail.branch
                           ? add_tree(tree, *detail.branch, window, first_band + detail.first_band)
                           : add_band(detail.first_band, window));
    }
    for (int axis : {kZ, kY, kX}) {
      if (!(pyramid.levels()[level].axes & axis_bit(axis))) continue;
      const size_t count = halves.size() / 2;
      const int64_t skipped = merged.start[axis] - 2 * halved.start[axis];
      for (size_t low = 0; low < count; ++low) {
        Index shape = tree[size_t(halves[low])].shape;
        shape[axis] = merged.shape()[axis];
        halves[low] =
            add({shape, -1, halves[low], halves[low + count], axis, skipped, pyramid.is_linear()});
      }
      halves.resize(count);
    }
  }
  return halves[0];
}

PlannedBand described(const Band& band, const Box& window) {
  PlannedBand planned{};
  Geometry one_batch = band.geometry();
  one_batch.block[kBatch] = 1;
  const Index largest = intersection(whole(one_batch.block), whole(one_batch.shape)).shape();
  planned.shape = band.blocks.shape, planned.block = band.blocks.tile;
  planned.start = window.start, planned.extent = window.shape();
  planned.cells = cell_count(planned.extent);
  planned.layout = int64_t(band.layout()), planned.anchored = band.anchored;
  planned.block_cells = cell_count(largest), planned.block_width = largest[kX];
  planned.block_steps = one_batch.schedule().steps;
  planned.low = band.low, planned.high = band.high, planned.cap = band.residual_cap();
  planned.step = 1, planned.precision = band.precision, planned.first_parameter = -1;
  const Numbers weights = band.weights();
  std::copy(weights.begin(), weights.end(), planned.weights.begin());
  return planned;
}

// Takes the layers in the order of their blocks.
class LayerPlanner {
 public:
  LayerPlanner(BoxPlan& plan, const BlockSelection& selection, bool whole_payload)
      : plan_(plan),
        wanted_(selection.blocks().data()),
        placer_(plan, selection.groups(plan.part->payload), whole_payload) {}

  void add(const char* name, const Layer& layer, const Box& window) {
    add(name, layer, std::vector<Box>(layer.bands.size(), window));
  }

  void add(const char* name, const Layer& layer, const std::vector<Box>& windows) {
    PlannedLayer planned{name, int64_t(plan_.bands.size())};
    const size_t first_block = plan_.blocks.size();
    for (size_t number = 0; number < layer.bands.size(); ++number)
      add_band(layer, number, windows[number]);
    planned.end_band = int64_t(plan_.bands.size());
    if (std::any_of(plan_.blocks.begin() + first_block, plan_.blocks.end(),
                    [](const BlockRecord& it) { return it.states; })) {
      const Tables& tables = layer.tables;
      for (const Numbers* list : {&tables.counts, &tables.resolutions, &tables.changes})
        planned.tables.insert(planned.tables.end(), list->begin(), list->end());
      planned.resolutions = int64_t(tables.resolutions.size());
    }
    plan_.layers.push_back(std::move(planned));
    pass(layer);
  }

  void add(const char* name, const Sparse& sparse, const Box& box) {
    const Numbers& bounds = sparse.bounds;
    const int64_t first = bounds[size_t(sparse.tiles.number_at(box.start))];
    std::vector<PlannedEntries> entries;
    int64_t end = first;
    sparse.tiles.each_touching(box.start, box.shape(), [&](int64_t tile, const Index&) {
      const int64_t start = bounds[size_t(tile)], stop = bounds[size_t(tile) + 1];
      entries.push_back({start - first, stop - start});
      if (start < stop) end = stop;
    });
    if (end == first) return pass(sparse.layer);
    add(name, sparse.layer, Box{{0, 0, 0, first}, {1, 1, 1, end}});
    plan_.layers.back().tile = sparse.tiles.tile;
    plan_.layers.back().entries = std::move(entries);
  }

 private:
  void add_band(const Layer& layer, size_t number, const Box& window) {
    const Band& band = layer.bands[number];
    PlannedBand& planned = plan_.bands.emplace_back(described(band, window));
    planned.layer = int64_t(plan_.layers.size());
    planned.first_block = int64_t(plan_.blocks.size());
    if (!band.span()) return;
    band.blocks.each_touching(window.start, window.shape(), [&](int64_t block, const Index&) {
      BlockRecord& it = plan_.blocks.emplace_back(layer.rows(number)[block]);
      if (!wanted_[layer.first_rows[number] + block])
        it.start = -1;
      else
        it.start = it.words ? placer_.word_of(offset_ + it.start) : 0;
      ++planned.blocks, planned.single_states += it.states == 1;
    });
  }

  void pass(const Layer& layer) { wanted_ += layer.index.size(), offset_ += layer.payload_size(); }

  BoxPlan& plan_;
  // Of the next layer: its blocks' flags, and where it starts in the payload.
  const uint8_t* wanted_;
  int64_t offset_ = 0;
  const Placer placer_;
};

// The values' bands come first, so they have the same numbers in the layer and in the plan.
void add_parameters(BoxPlan& plan, const Layer& values) {
  Numbers firsts(kBandKinds, -1);
  for (size_t number = 0; number < values.bands.size(); ++number) {
    if (!values.uses_model(number)) continue;
    const int kind = kind_of(values.bands[number].geometry());
    if (firsts[kind] < 0) {
      firsts[kind] = int64_t(plan.parameters.size());
      for (int32_t it : plan.model->parameters(kind, values.use->changes[kind]))
        plan.parameters.push_back(it);
    }
    const auto [near_weight, far_weight] = *values.use->bands[number];
    plan.bands[number].first_parameter = firsts[kind];
    plan.bands[number].batch_weights = {near_weight, far_weight};
  }
}

void plan_coded(BoxPlan& plan, const Models& models, const Box& box, bool whole_payload) {
  const CodedPart& part = *plan.part->coded;
  plan.model = models.checked_model(part.values);
  BlockSelection selection(part);
  selection.add(box);
  LayerPlanner layers(plan, selection, whole_payload);
  if (part.pyramid) {
    layers.add("values", part.values, part.pyramid->band_windows(box));
    add_tree(plan.tree, *part.pyramid, box, 0);
    auto band = plan.bands.begin();
    for (const Leaf& leaf : part.pyramid->leaves())
      band->step = leaf.quantiser.step, band++->bias = leaf.quantiser.bias;
  } else {
    layers.add("values", part.values, box);
  }
  add_parameters(plan, part.values);
  if (const auto& special = part.special)
    layers.add("classes", special->layer, special_window(*special, decoded_window(part, box)));
  if (part.corrections) layers.add("corrections", *part.corrections, box);
  if (part.patches) layers.add("patches", *part.patches, box);
  if (const auto& offsets = part.point_offsets)
    layers.add("nudges", *offsets, whole(offsets->bands[0].blocks.shape));
}

}  // namespace

AxisMap axes_of(const OpenPart& part) {
  if (part.coded) return part.coded->axes;
  return {part.shape, std::vector<int>(part.shape.size(), kX)};
}

BoxPlan::BoxPlan(const bpk_stream& stream, SharedPart given, const Box& box, bool whole_payload)
    : part(std::move(given)) {
  const Index shape = axes_of(*part).shape();
  for (int axis = 0; axis < 4; ++axis)
    require(
        0 <= box.start[axis] && box.start[axis] < box.stop[axis] && box.stop[axis] <= shape[axis],
        "the box is empty, or not within its part");
  require(!part->is_empty, "the part is empty");
  whole_payload = whole_payload || box == whole(shape);
  if (part->coded)
    plan_coded(*this, stream.models, box, whole_payload);
  else
    plan_stored(*this, stream.header, box, whole_payload);
}

}  // namespace bpk
