#include "format/model_use.hpp"

namespace bpk {
namespace {

constexpr int64_t kMaxChangeStep = 1 << 16;
constexpr int kChangeBits = 32;

}  // namespace

void ModelName::write(Writer& writer) const {
  writer.uint(origin);
  if (origin == kOutside) writer.bytes({fingerprint.data(), int64_t(fingerprint.size())});
}

ModelName ModelName::read(Reader& reader) {
  const uint64_t origin = reader.uint();
  if (origin > kEmbedded)
    fail(BPK_UNSUPPORTED,
         "probability model " + std::to_string(origin) + " needs a newer boundpack");
  ModelName name{Origin(origin)};
  if (origin == kOutside) std::copy_n(reader.take(32).data, 32, name.fingerprint.begin());
  return name;
}

void ModelUse::write(Writer& writer, const std::vector<Band>& layer_bands) const {
  Numbers flags, weights;
  bool used[kBandKinds] = {};
  for (size_t number = 0; number < bands.size(); ++number) {
    flags.push_back(bool(bands[number]));
    if (!bands[number]) continue;
    weights.insert(weights.end(), bands[number]->begin(), bands[number]->end());
    used[kind_of(layer_bands[number].geometry())] = true;
  }
  writer.uint(batches), writer.numbers(flags);
  if (batches > 1) writer.signed_numbers(weights);
  for (int kind = 0; kind < kBandKinds; ++kind) {
    if (!used[kind]) continue;
    const auto& [step, amounts] = changes[kind];
    writer.uint(step);
    if (step) writer.uint(amounts.size()), writer.signed_numbers(amounts);
  }
}

ModelUse ModelUse::read(Reader& reader, Allowance& allowance, const ModelName& name,
                        std::vector<Geometry>& geometries) {
  ModelUse use{name, int(reader.between(1, kMaxBatches)), {}, {}};
  const Numbers flags = reader.numbers(int64_t(geometries.size()), 1);
  const int64_t count = 2 * std::count(flags.begin(), flags.end(), 1);
  const Numbers weights =
      use.batches > 1 ? reader.signed_numbers(count, kBatchWeightBits) : Numbers(size_t(count));
  bool used[kBandKinds] = {};
  use.bands.resize(flags.size());
  for (size_t number = 0, next = 0; number < flags.size(); ++number) {
    if (!flags[number]) continue;
    use.bands[number] = {int32_t(weights[next]), int32_t(weights[next + 1])}, next += 2;
    geometries[number].block[kBatch] = use.batches;
    used[kind_of(geometries[number])] = true;
  }
  for (int kind = 0; kind < kBandKinds; ++kind) {
    auto& [step, amounts] = use.changes[kind];
    if (!used[kind] || !(step = reader.up_to(kMaxChangeStep))) continue;
    const int64_t length = reader.up_to(INT64_MAX);
    allowance.take(length, sizeof amounts[0]);
    amounts = reader.signed_numbers(length, kChangeBits);
  }
  return use;
}

}  // namespace bpk
