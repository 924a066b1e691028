// A layer: bands that share probability tables, and the index of their blocks.
#pragma once

#include <optional>

#include "format/band.hpp"
#include "format/model_use.hpp"
#include "format/tables.hpp"

namespace bpk {

struct Layer {
  std::vector<Band> bands;
  Tables tables;
  // A row for each block of each band in turn. Starts count from the layer's first byte.
  std::vector<BlockRecord> index;
  std::vector<int64_t> first_rows;  // of each band in the index, and then its length
  std::optional<ModelUse> use;      // which bands a model codes, and not the tables

  Layer() = default;
  // With an index of zeros.
  explicit Layer(std::vector<Band> bands);

  BlockRecord* rows(size_t band) { return index.data() + first_rows[band]; }
  const BlockRecord* rows(size_t band) const { return index.data() + first_rows[band]; }
  bool uses_model(size_t band) const { return use && use->bands[band]; }
  int64_t payload_size() const;
  // The first band's block shape, with as many batches as any band's has.
  Index block() const;

  void write(Writer& writer) const;
  static Layer read(Reader& reader, Allowance& allowance, std::vector<Geometry> geometries,
                    const ModelName& model = {});
};

}  // namespace bpk
