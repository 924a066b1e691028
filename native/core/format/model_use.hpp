// How a part uses a model: which one, on which bands, and with what changes to its parameters.
#pragma once

#include <array>
#include <optional>

#include "format/band.hpp"
#include "format/budget.hpp"

namespace bpk {

constexpr int kMaxBatches = 8;
constexpr int kBatchWeightBits = 8;  // sign included; they are in 64ths
constexpr int kBandKinds = 6;

// Which of a model's rows of parameters a band takes.
inline int kind_of(const Geometry& geometry) {
  return 2 * int(geometry.layout()) + geometry.anchored;
}

using Fingerprint = std::array<uint8_t, 32>;  // the SHA-256 of a model's file

struct ModelName {
  enum Origin { kTables, kShipped, kOutside, kEmbedded } origin = kTables;
  Fingerprint fingerprint{};  // of an outside model

  void write(Writer& writer) const;
  static ModelName read(Reader& reader);
};

// Each parameter has step * amount added. With no step there are no amounts.
struct ParameterChanges {
  int64_t step = 0;
  Numbers amounts;
};

struct ModelUse {
  ModelName name;
  int batches = 1;  // in each block of the bands that the model codes
  // For each band of the layer: its batch weights, if the model codes it.
  std::vector<std::optional<std::array<int32_t, 2>>> bands;
  std::array<ParameterChanges, kBandKinds> changes;

  void write(Writer& writer, const std::vector<Band>& layer_bands) const;
  // It gives the blocks of the model's bands their batches.
  static ModelUse read(Reader& reader, Allowance& allowance, const ModelName& name,
                       std::vector<Geometry>& geometries);
};

}  // namespace bpk
