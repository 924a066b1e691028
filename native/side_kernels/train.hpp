// The loss and gradient of the network that docs/model-format.md defines, in floats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace bpk {

constexpr int kExamplesAtOnce = 64;
constexpr int kMixtureOutputs = 5;

// Examples come in groups of kExamplesAtOnce. A group has a row for each feature; and three rows
// of targets: where the value's interval starts and ends, and how many cells it stands for.
struct Examples {
  const int16_t* features;
  const float* targets;
  const int64_t* groups;  // which ones to use
  int64_t count;
};

// `widths` lists the features and then each layer's units. A unit has a bias and its weights.
inline int parameter_count(const std::vector<int>& widths) {
  int count = 0;
  for (size_t layer = 1; layer < widths.size(); ++layer)
    count += (widths[layer - 1] + 1) * widths[layer];
  return count;
}

}  // namespace bpk
