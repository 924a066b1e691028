// Lays a part out for reads of one shape, by weighing their time against the part's size.
#pragma once

#include <functional>

#include "encode/assembly.hpp"
#include "encode/input.hpp"

namespace bpk {

// What the encoder has to keep to.
struct PartLayout {
  AxisMap axes;
  BlockLimit limit;
  PyramidLimit pyramid{};
};

// Encodes a box of the part. The layout's axes have the box's shape.
using LayoutTrial = std::function<EncodedPart(const Input& box, const PartLayout& layout)>;

// The usual one, within the user's limit on blocks if there is one.
PartLayout plain_layout(const AxisMap& axes, const std::optional<Shape>& block_shape);
// Half the time is worth a fifth more bytes, and over twice as many while a read is slower than
// from a store of plain chunks. With no `wavelets`, none is tried.
PartLayout layout_for_reads(const Input& part, const Shape& read_shape,
                            const std::optional<Shape>& block_shape, bool wavelets,
                            const LayoutTrial& trial);

}  // namespace bpk
