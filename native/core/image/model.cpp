#include "image/model.hpp"

#include <cstdlib>

namespace bpk::image {
namespace {

constexpr int kMaxShift = 24, kWeightBits = 16, kBiasBits = 30;

Layer read_layer(Reader& reader, int kind, const LayerGroup& group, int number) {
  const int outputs = group.outputs, inputs = group.inputs - number * (kind == kFeatures);
  Layer layer{outputs, inputs, int(reader.up_to(kMaxShift)), {}, {}, {}};
  const Numbers weights = reader.signed_numbers(outputs * inputs, kWeightBits);
  const int64_t bias_unit = group.has_bias ? int64_t(1) << reader.up_to(kMaxShift) : 0;
  const Numbers biases =
      group.has_bias ? reader.signed_numbers(outputs, kBiasBits) : Numbers(outputs);
  layer.weights.assign(weights.begin(), weights.end());
  for (int output = 0; output < outputs; ++output) {
    const int32_t* const row = &layer.weights[output * inputs];
    const int64_t offset = biases[output] * bias_unit + (1 << layer.shift >> 1);
    int64_t reach = std::abs(offset);
    for (int i = 0; i < inputs; ++i)
      reach += int64_t(kPeak) * std::abs(row[i]) * (kind == kPrefilter && i ? 2 : 1);
    if (reach >= 1 << 30) {
      const bool is_numbered = kind == kFeatures || kind == kArm || kind == kRefine;
      fail(BPK_CORRUPT, std::string("the sums of the layer ") + group.name +
                            (is_numbered ? std::to_string(number) : "") + " could overflow");
    }
    layer.offsets.push_back(int32_t(offset));
    for (int i = 0; i < inputs; i += 2)
      layer.pairs.push_back((row[i] & 0xffff) | uint32_t(i + 1 < inputs ? row[i + 1] : 0) << 16);
  }
  return layer;
}

}  // namespace

Architecture Architecture::read(Reader& reader) {
  Architecture it;
  it.contexts = int(reader.between(1, kWidest.contexts));
  it.features = int(reader.up_to(kWidest.features));
  it.featured_levels = int(reader.up_to(kWidest.featured_levels));
  it.arm_depth = int(reader.up_to(kWidest.arm_depth));
  it.hidden = int(reader.between(1, kWidest.hidden));
  it.refinements = int(reader.up_to(kWidest.refinements));
  it.channels = int(reader.between(1, kWidest.channels));
  expect(it.channels != 2, "an image has one channel or three");
  return it;
}

LayerGroup layer_group(const Architecture& it, int kind) {
  const int width = it.contexts + it.features;
  const LayerGroup groups[kLayerKinds] = {
      {"features", it.features ? it.featured_levels : 0, it.features, kMainGrids[0], true},
      {"arm", it.arm_depth, width, width, true},
      {"arm_out", 1, 2, width, true},
      {"arm_bypass", 1, 2, width, false},
      {"upsampling", 1, kLevels - 1, 4, false},
      {"prefilter", 1, kLevels - 1, 4, false},
      {"hidden", 1, it.hidden, kLevels, true},
      {"color", 1, it.channels, it.hidden, true},
      {"color_bypass", 1, it.channels, kLevels, false},
      {"refine", it.refinements, it.channels, 9 * it.channels, true}};
  return groups[kind];
}

Model Model::read(Reader& reader, const Architecture& architecture) {
  Model model{architecture, {}};
  for (int kind = 0; kind < kLayerKinds; ++kind) {
    const LayerGroup group = layer_group(architecture, kind);
    for (int number = 0; number < group.count; ++number)
      model.layers[kind].push_back(read_layer(reader, kind, group, number));
  }
  return model;
}

}  // namespace bpk::image
