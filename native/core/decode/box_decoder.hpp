// Decodes boxes of a coded part.
#pragma once

#include "decode/loaded_part.hpp"

namespace bpk {

// What stands in a mask for masked cells, an overlay's transparent ones, and any other class.
constexpr uint8_t kMissingMark = 1, kTransparentMark = 2, kClassMark = 8;
constexpr int64_t kModelEffort = 16;  // about how much slower a model is than the tables

// `out` and `mask`, which may be absent, hold the box with any strides.
void decode_box(const LoadedPart& part, const Box& box, Cells<void> out, Cells<uint8_t> mask,
                Marking marking, Workers& workers, const Progress& progress);

// About the most memory that takes.
int64_t box_scratch_bytes(const CodedPart& part, const Box& box, int threads);

// A box of what a level transforms. The pyramid's bands are the values' from `first_band` on.
Array<int32_t> decode_level(const LoadedPart& part, const Pyramid& pyramid, size_t first_band,
                            size_t level, const Box& box, Workers& workers);
// A box of one band of the part's pyramid.
Array<int32_t> decode_band(const LoadedPart& part, size_t band, const Box& box, Workers& workers);
// A box of the band of classes.
Array<uint8_t> decode_classes(const LoadedPart& part, const Box& box, Workers& workers);

}  // namespace bpk
