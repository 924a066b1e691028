// The models that a reader has at hand, and the programs that they give a layer's bands.
#pragma once

#include <memory>
#include <vector>

#include "format/layer.hpp"
#include "kernels/program.hpp"

namespace bpk {

class Model;

// For each band of a layer, and null where the tables code it.
using BandPrograms = std::vector<std::shared_ptr<const Program>>;

// Any thread may call it at any time.
class Models {
 public:
  // A header's model, if it has one. It is not parsed until a layer needs it.
  explicit Models(Bytes embedded = {}) : embedded_file_(std::move(embedded)) {}

  // A model's file, which is verified at once.
  void add(ByteSpan file);
  void add(std::shared_ptr<const Model> model);

  // The layer's model, once its bands are held to the limits on work; null if it codes none.
  // Throws BPK_NEED_MODEL, BPK_LIMIT or BPK_CORRUPT.
  std::shared_ptr<const Model> checked_model(const Layer& layer) const;
  // Checks likewise. Programs are quick to make, and may be far larger than their layer's
  // descriptor, so keep them only while the layer is being decoded.
  BandPrograms programs(const Layer& layer) const;

 private:
  std::shared_ptr<const Model> find(const ModelName& name) const;

  const Bytes embedded_file_;
  // Both under lock_caches().
  mutable std::shared_ptr<const Model> embedded_;
  std::vector<std::shared_ptr<const Model>> given_;
};

// Throws BPK_LIMIT if a band's blocks could keep a decoder busy out of all proportion.
void hold_to_work(const Band& band, const BlockRecord* index, const Model& model);

}  // namespace bpk
