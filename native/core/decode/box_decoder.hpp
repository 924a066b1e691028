// Decodes boxes of a coded part.
#pragma once

#include "decode/loaded_part.hpp"

namespace bpk {

// What stands in a mask for an overlay's transparent cells.
constexpr uint8_t kTransparentMark = 2;

// `out` and `mask`, which may be absent, hold the box with any strides. If the stream is not
// `masked`, the mask is cleared.
void decode_box(const LoadedPart& part, const Box& box, Cells<void> out, Cells<uint8_t> mask,
                bool masked, Workers& workers, const Progress& progress);

// About the most memory that takes.
int64_t box_scratch_bytes(const CodedPart& part, const Box& box, int threads);

}  // namespace bpk
