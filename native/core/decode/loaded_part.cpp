#include "decode/loaded_part.hpp"

#include "kernels/kernels.hpp"

namespace bpk {

LoadedPart::LoadedPart(const OpenPart& part, const LoadedPayload& payload, const Models& models,
                       const BlockSelection* selected, int64_t room)
    : part_(part), programs_(models.programs(part.coded->values)), selected_(selected) {
  const bool is_whole = payload.bytes.size == part.payload.size();
  int64_t start = 0;
  for (const Layer* layer : coded().layers()) {
    const std::vector<BlockRecord>& index = layer->index;
    const int64_t size = index.empty() ? 0 : index.back().start + 2 * index.back().words;
    if (is_whole) {
      layers_.push_back({layer, payload.bytes.slice(start, size), {}});
    } else {
      std::unique_ptr<BlockRecord[]> moved(new BlockRecord[index.size()]);
      const size_t first = size_t(selected->first_block(*layer)), end = first + index.size();
      for (size_t at = first; (at = next_flag(selected->blocks(), at, end)) < end; ++at) {
        BlockRecord& record = moved[at - first] = index[at - first];
        record.start = payload.place_of(start + record.start);
      }
      layers_.push_back({layer, payload.bytes, std::move(moved)});
    }
    start += size;
  }
  if (selected && !selected->shared().empty()) shared_.emplace(*selected, room);
  if (coded().point_offsets) decode_point_offsets();
}

void LoadedPart::decode_point_offsets() {
  const Layer& layer = *coded().point_offsets;
  const Index& shape = layer.bands[0].blocks.shape;
  const auto words = empty_bands({shape, shape});
  for (size_t band = 0; band < 2; ++band) decode(layer, band, {}, words[band]);
  point_offsets_.resize(size_t(shape[kX]));
  for (size_t point = 0; point < point_offsets_.size(); ++point)
    point_offsets_[point] = (uint64_t(words[1].data[point]) << 32) + uint64_t(words[0].data[point]);
}

void LoadedPart::release(const Box& box) const {
  if (shared_)
    selected_->each_use(box, [this](int64_t number, const Band&) { shared_->release(number); });
}

size_t LoadedPart::place_of(const Layer& layer) const {
  size_t place = 0;
  while (layers_[place].layer != &layer) ++place;
  return place;
}

void LoadedPart::prepare(const Layer& layer) const {
  for (size_t band = 0; band < layer.bands.size(); ++band)
    if (layer.bands[band].span() && !layer.uses_model(band)) part_.entries(place_of(layer), layer);
}

void LoadedPart::decode(const Layer& layer, size_t number, const Index& start, Cells<int32_t> out,
                        Quantiser quantiser, Cells<const uint8_t> holes) const {
  const Band& band = layer.bands[number];
  if (!band.span()) {
    int32_t value = band.low;
    kernels().restore_coefficients({&value, {1, 1, 1, 1}, {}}, quantiser);
    const int64_t width = out.shape[kX];
    const int32_t* const first = out.data;
    each_row(out.shape, [&](int64_t b, int64_t z, int64_t y) {
      int32_t* const row = out.row(b, z, y);
      if (!value)
        std::memset(row, 0, size_t(4 * width));
      else if (row == first)
        std::fill_n(row, width, value);
      else
        std::copy_n(first, width, row);
    });
    return;
  }
  const int64_t first = shared_ ? selected_->first_block(layer) + layer.first_rows[number] : 0;
  if (!shared_ || !shared_->has_any(first, first + band.block_count()))
    return decode_anew(layer, number, start, out, quantiser, holes);
  Box window{start, start};
  for (int axis = 0; axis < 4; ++axis) window.stop[axis] += out.shape[axis];
  band.blocks.each_touching(start, out.shape, [&](int64_t it, const Index& origin) {
    const Box block = band.blocks.box(origin), piece = intersection(block, window);
    const Cells<int32_t> target = out.window(within(piece, window));
    const auto decode_into = [&](const Index& corner, Cells<int32_t> cells) {
      decode_anew(layer, number, corner, cells, quantiser, holes.window(within(piece, window)));
    };
    Cells<const int32_t> kept;
    if (layer.rows(number)[it].words)
      kept = shared_->cells(first + it, block.shape(),
                            [&](Cells<int32_t> cells) { decode_into(origin, cells); });
    kept ? copy_cells(kept.window(within(piece, block)), target, 4)
         : decode_into(piece.start, target);
  });
}

void LoadedPart::decode_anew(const Layer& layer, size_t number, const Index& start,
                             Cells<int32_t> out, Quantiser quantiser,
                             Cells<const uint8_t> holes) const {
  const Band& band = layer.bands[number];
  const size_t place = place_of(layer);
  const auto& [_, bytes, moved] = layers_[place];
  const BlockRecord* index = (moved ? moved.get() : layer.index.data()) + layer.first_rows[number];
  uint64_t count = 0;
  band.blocks.each_touching(start, out.shape,
                            [&](int64_t it, const Index&) { count += index[it].words != 0; });
  blocks_decoded_ += count;
  if (layer.uses_model(number))
    programs_[number]->decode_blocks(band, *layer.use->bands[number], bytes.data, bytes.size, index,
                                     start, holes, quantiser, out);
  else
    kernels().decode_blocks(band, part_.entries(place, layer), bytes.data, bytes.size, index, start,
                            holes, quantiser, out);
}

}  // namespace bpk
