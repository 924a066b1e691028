// Checks the arguments of the functions that write, and puts them in the core's terms.
#pragma once

#include "boundpack.h"
#include "encode/chunk.hpp"
#include "encode/extent.hpp"

struct bpk_extent {
  bpk::Extent extent;
};
#include "encode/stream_writer.hpp"

namespace bpk {

// Of the array, only the dtype and shape count. A chunk's rules are left to `chunk_rules`.
Header checked_header(const bpk_array* array, const bpk_options* options);
WriteOptions checked_options(const bpk_array* array, const bpk_options* options);
std::optional<ChunkRules> chunk_rules(const bpk_options* options, const Header& header);
// Of an array that must have this shape, and the header's dtype.
Input checked_input(const bpk_array* array, const Header& header, const Shape& shape);
void check_bound(bpk_mode mode, double bound);

// Unless it `needs_data`, an array without any is asked for box by box. If the array `is_resident`,
// its addresses are those of the queues' device.
StreamWriter writer_for(const bpk_array* array, const bpk_options* given, bool needs_data,
                        Workers& workers, std::vector<Device*> queues = {},
                        bool is_resident = false);

}  // namespace bpk
