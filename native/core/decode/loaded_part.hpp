// A part with the verified bytes of some of its blocks, and its model's programs.
#pragma once

#include "decode/shared_blocks.hpp"
#include "decode/stream.hpp"

namespace bpk {

// Which classes show in a mask, beside a transparent one.
struct Marking {
  bool masked = false;   // the mask's, since the stream is a masked array
  bool classes = false;  // all the others
};

class LoadedPart {
 public:
  // Only the `selected` boxes may be decoded, each as often as it was added, and the blocks that
  // they share may take `room` bytes. With no selection, the payload must be whole.
  LoadedPart(const OpenPart& part, const LoadedPayload& payload, const Models& models,
             const BlockSelection* selected = nullptr, int64_t room = 0);

  const CodedPart& coded() const { return *part_.coded; }
  // Builds a layer's tables now, so that its jobs do not each have to.
  void prepare(const Layer& layer) const;
  // Fills `out` with a box of one band. With `holes`, the box must be whole blocks.
  void decode(const Layer& layer, size_t band, const Index& start, Cells<int32_t> out,
              Quantiser quantiser = {}, Cells<const uint8_t> holes = {}) const;
  // Once a box is decoded, which frees the blocks that no other needs.
  void release(const Box& box) const;
  // What to add to the bit pattern of each point, if the part says so.
  const std::vector<uint64_t>& point_offsets() const { return point_offsets_; }
  uint64_t blocks_decoded() const { return blocks_decoded_; }

 private:
  struct LoadedLayer {
    const Layer* layer;
    ByteSpan bytes;
    std::unique_ptr<BlockRecord[]> index;  // of the selected blocks, if they have moved
  };
  size_t place_of(const Layer& layer) const;
  void decode_anew(const Layer& layer, size_t band, const Index& start, Cells<int32_t> out,
                   Quantiser quantiser, Cells<const uint8_t> holes) const;
  void decode_point_offsets();

  const OpenPart& part_;
  std::vector<LoadedLayer> layers_;
  BandPrograms programs_;
  const BlockSelection* const selected_;
  mutable std::optional<SharedBlocks> shared_;
  std::vector<uint64_t> point_offsets_;
  mutable std::atomic<uint64_t> blocks_decoded_{0};
};

}  // namespace bpk
