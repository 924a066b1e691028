// Codes a layer's bands, or estimates what that would take.
#pragma once

#include <functional>

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "encode/effort.hpp"
#include "encode/layout.hpp"
#include "format/layer.hpp"

namespace bpk {

struct BandInput {
  Band band;                     // without a predictor yet
  Array<int32_t> values;         // in C order
  Cells<const uint8_t> skipped;  // if there are any, the cells that are not zero here
  bool noise = false;            // whether to pack the blocks without trying to model them

  // Finds the band's range.
  static BandInput of(const Geometry& geometry, Array<int32_t> values,
                      Cells<const uint8_t> skipped = {});
  // It probes: see `probing`.
  int32_t at(int64_t place) const;
};

struct CodedLayer {
  Layer layer;
  // The words of the blocks in the order of the index, in any number of pieces.
  std::vector<std::vector<uint16_t>> payload;
  Array<const uint8_t> resident{};  // instead, if the bands lay on a device
};

// Improves on `tabled`, which is the same bands coded with tables, or gives it back. It is called
// on the thread that encodes the part.
using ValueCoder = std::function<CodedLayer(const std::vector<BandInput>& inputs, CodedLayer tabled,
                                            const BlockLimit& block_limit, const Effort& effort,
                                            Workers& workers, const Progress& progress)>;

CodedLayer code_layer(const std::vector<BandInput>& inputs, const Effort& effort, Workers& workers,
                      const Progress& progress = {});

// The bits of a layer that is `scale` times as large as this sample of it.
double estimate_layer(const std::vector<BandInput>& inputs, const Effort& effort, double scale,
                      Workers& workers);

}  // namespace bpk
