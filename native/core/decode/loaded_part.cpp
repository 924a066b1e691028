#include "decode/loaded_part.hpp"

#include "kernels/kernels.hpp"

namespace bpk {

LoadedPart::LoadedPart(const OpenPart& part, const LoadedPayload& payload, const Models& models)
    : part_(part), programs_(models.programs(part.coded->values)) {
  const bool is_whole = payload.bytes.size == part.payload.size();
  int64_t start = 0;
  for (const Layer* layer : coded().layers()) {
    const std::vector<BlockRecord>& index = layer->index;
    const int64_t size = index.empty() ? 0 : index.back().start + 2 * index.back().words;
    if (is_whole) {
      layers_.push_back({layer, payload.bytes.slice(start, size), {}});
    } else {
      layers_.push_back({layer, payload.bytes, index});
      for (BlockRecord& it : layers_.back().index) it.start = payload.place_of(start + it.start);
    }
    start += size;
  }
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
  const size_t place = place_of(layer);
  const auto& [_, bytes, moved] = layers_[place];
  const BlockRecord* index =
      (moved.empty() ? layer.index : moved).data() + layer.first_rows[number];
  if (layer.uses_model(number))
    programs_[number]->decode_blocks(band, *layer.use->bands[number], bytes.data, bytes.size, index,
                                     start, holes, quantiser, out);
  else
    kernels().decode_blocks(band, part_.entries(place, layer), bytes.data, bytes.size, index, start,
                            holes, quantiser, out);
}

}  // namespace bpk
