#include "decode/block_selection.hpp"

namespace bpk {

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

void BlockSelection::add(const Box& box) {
  if (box == whole(part_.axes.shape())) return std::fill(blocks_.begin(), blocks_.end(), 1);
  const Box window = decoded_window(part_, box);
  const std::vector<Box> windows = part_.pyramid
                                       ? part_.pyramid->band_windows(box)
                                       : std::vector<Box>(part_.values.bands.size(), window);
  for (size_t band = 0; band < windows.size(); ++band) mark(part_.values, band, windows[band]);
  if (part_.special) mark(part_.special->layer, 0, special_window(*part_.special, window));
  for (const auto* sparse : {&part_.corrections, &part_.patches}) {
    if (!*sparse) continue;
    for (const Sparse::Piece& piece : (*sparse)->pieces(box))
      for (size_t band = 0; band < 3; ++band) mark((*sparse)->layer, band, piece.entries);
  }
  if (const auto& offsets = part_.point_offsets)
    for (size_t band = 0; band < 2; ++band)
      mark(*offsets, band, whole(offsets->bands[band].blocks.shape));
}

void BlockSelection::mark(const Layer& layer, size_t band, const Box& window) {
  if (!layer.bands[band].block_count()) return;
  uint8_t* flags = blocks_.data() + layer.first_rows[band];
  for (auto it = layers_.begin(); *it != &layer; ++it) flags += (*it)->index.size();
  layer.bands[band].blocks.each_touching(window.start, window.shape(),
                                         [flags](int64_t it, const Index&) { flags[it] = 1; });
}

Flags BlockSelection::groups(const PayloadIndex& payload) const {
  Flags groups(payload.checksums.size());
  const uint8_t* wanted = blocks_.data();
  size_t group = 0;
  int64_t start = 0;
  for (const Layer* layer : layers_)
    for (const BlockRecord& block : layer->index) {
      if (*wanted++ && block.words) {
        while (payload.bounds[group + 1] <= start) ++group;
        groups[group] = 1;
      }
      start += 2 * block.words;
    }
  return groups;
}

Extract::Extract(const PayloadIndex& payload, const Flags& groups) {
  for (size_t group = 0; group < groups.size(); ++group) {
    if (!groups[group]) continue;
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
