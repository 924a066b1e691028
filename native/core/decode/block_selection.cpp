#include "decode/block_selection.hpp"

#include <utility>

namespace bpk {
namespace {

constexpr int64_t kSharedBlockBytes = 256;  // beside its cells

}  // namespace

Index reach(const CodedPart& part) {
  Index cells = part.values.block();
  const Index shape = part.axes.shape();
  for (int axis = 0; axis < 4; ++axis) {
    // Blocks of coarser levels span more of the part.
    if (part.pyramid && part.pyramid->levels()[0].axes & axis_bit(axis)) cells[axis] *= 3;
    cells[axis] = std::min(cells[axis], shape[axis]);
  }
  return cells;
}

Box decoded_window(const CodedPart& part, const Box& box) {
  return part.pyramid ? box : cover(box, part.values.block(), part.axes.shape());
}

Box special_window(const SpecialCells& special, Box window) {
  for (int axis = 0; axis < 4; ++axis)
    if (special.layer.bands[0].blocks.shape[axis] == 1)
      window.start[axis] = 0, window.stop[axis] = 1;
  return window;
}

BlockSelection::BlockSelection(const CodedPart& part) : part_(part), layers_(part.layers()) {
  size_t count = 0;
  for (const Layer* layer : layers_) count += layer->index.size();
  blocks_.resize(count);
}

void BlockSelection::add_point_offsets() {
  if (const auto& offsets = part_.point_offsets)
    std::fill_n(blocks_.begin() + first_block(*offsets), offsets->index.size(), 1);
}

void BlockSelection::add_window(const Layer& layer, size_t band, const Box& window) {
  if (!layer.bands[band].block_count()) return;
  const int64_t first = first_block(layer) + layer.first_rows[band];
  layer.bands[band].blocks.each_touching(
      window.start, window.shape(),
      [&](int64_t it, const Index&) { blocks_[size_t(first + it)] = 1; });
}

void BlockSelection::add(const Box& box) {
  add_point_offsets();
  each_use(box, [this](int64_t number, const Band& band) {
    if (!std::exchange(blocks_[size_t(number)], 1)) return;
    const auto [it, is_new] = shared_.try_emplace(number, 1);
    ++it->second;
    if (is_new) shared_bytes_ += kSharedBlockBytes + 4 * band.blocks.tile_cells();
  });
}

void BlockSelection::each_use(const Box& box, const Visit& visit) const {
  const auto use = [&](const Layer& layer, size_t number, const Box& window) {
    const Band& band = layer.bands[number];
    if (!band.block_count()) return;
    const int64_t first = first_block(layer) + layer.first_rows[number];
    band.blocks.each_touching(window.start, window.shape(),
                              [&](int64_t it, const Index&) { visit(first + it, band); });
  };
  const Box window = decoded_window(part_, box);
  const std::vector<Box> windows = part_.pyramid
                                       ? part_.pyramid->band_windows(box)
                                       : std::vector<Box>(part_.values.bands.size(), window);
  for (size_t band = 0; band < windows.size(); ++band) use(part_.values, band, windows[band]);
  if (part_.special) use(part_.special->layer, 0, special_window(*part_.special, window));
  for (const auto* sparse : {&part_.corrections, &part_.patches}) {
    if (!*sparse) continue;
    for (const Sparse::Piece& piece : (*sparse)->pieces(box))
      for (size_t band = 0; band < 3; ++band) use((*sparse)->layer, band, piece.entries);
  }
}

int64_t BlockSelection::first_block(const Layer& layer) const {
  int64_t first = 0;
  for (auto it = layers_.begin(); *it != &layer; ++it) first += int64_t((*it)->index.size());
  return first;
}

Flags BlockSelection::groups(const PayloadIndex& payload) const {
  Flags groups(payload.checksums.size());
  size_t group = 0, first = 0;
  int64_t start = 0;
  for (const Layer* layer : layers_) {
    const size_t end = first + layer->index.size();
    for (size_t at = first; (at = next_flag(blocks_, at, end)) < end; ++at) {
      const BlockRecord& block = layer->index[at - first];
      if (!block.words) continue;
      if (payload.bounds[group + 1] <= start + block.start)
        group = payload.group_at(start + block.start);
      groups[group] = 1;
    }
    if (first < end) start += layer->index.back().start + 2 * layer->index.back().words;
    first = end;
  }
  return groups;
}

size_t next_flag(const Flags& flags, size_t first, size_t end) {
  if (first == end || flags[first]) return first;
  const void* found = std::memchr(&flags[first], 1, end - first);
  return found ? size_t(static_cast<const uint8_t*>(found) - flags.data()) : end;
}

Extract::Extract(const PayloadIndex& payload, const Flags& groups) {
  for (size_t group = 0, end = groups.size(); (group = next_flag(groups, group, end)) < end;
       ++group) {
    if (!group || !groups[group - 1])
      stretches.push_back({group, group, payload.bounds[group], 0, size});
    const int64_t bytes = payload.bounds[group + 1] - payload.bounds[group];
    ++stretches.back().end_group, stretches.back().size += bytes, size += bytes;
  }
}

int64_t Extract::place_of(int64_t offset) const {
  const auto it = std::partition_point(stretches.begin(), stretches.end(), [=](const Stretch& its) {
    return its.start + its.size <= offset;
  });
  return it != stretches.end() && it->start <= offset ? it->place + offset - it->start : -1;
}

void LoadedPayload::verify(const PayloadIndex& payload, Workers& workers) const {
  constexpr int64_t kTaskBytes = 1 << 20;
  const auto check = [&](size_t group, size_t end) {
    for (int64_t place = place_of(payload.bounds[group]); group < end; ++group) {
      const int64_t size = payload.bounds[group + 1] - payload.bounds[group];
      payload.verify(group, bytes.slice(place, size)), place += size;
    }
  };
  for (const Extract::Stretch& stretch : extract.stretches) {
    const auto groups = int64_t(stretch.end_group - stretch.first_group);
    const int64_t tasks = std::clamp<int64_t>(stretch.size / kTaskBytes, 1, groups);
    workers.each(tasks, [&](int64_t task) {
      check(stretch.first_group + size_t(groups * task / tasks),
            stretch.first_group + size_t(groups * (task + 1) / tasks));
    });
  }
}

}  // namespace bpk
