// A part with the verified bytes of some of its blocks, and its model's programs.
#pragma once

#include "decode/block_selection.hpp"
#include "decode/stream.hpp"

namespace bpk {

class LoadedPart {
 public:
  LoadedPart(const OpenPart& part, const LoadedPayload& payload, const Models& models);

  const CodedPart& coded() const { return *part_.coded; }
  // Builds a layer's tables now, so that its jobs do not each have to.
  void prepare(const Layer& layer) const;
  // Fills `out` with a box of one band. With `holes`, the box must be whole blocks.
  void decode(const Layer& layer, size_t band, const Index& start, Cells<int32_t> out,
              Quantiser quantiser = {}, Cells<const uint8_t> holes = {}) const;

 private:
  struct LoadedLayer {
    const Layer* layer;
    ByteSpan bytes;
    std::vector<BlockRecord> index;  // if the blocks do not lie as the layer's own says
  };
  size_t place_of(const Layer& layer) const;

  const OpenPart& part_;
  std::vector<LoadedLayer> layers_;
  BandPrograms programs_;
};

}  // namespace bpk
