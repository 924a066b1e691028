// The kinds of read.
#pragma once

#include "boundpack.h"
#include "decode/read.hpp"

namespace bpk {

std::unique_ptr<bpk_read> region_read(bpk_stream& stream, Selection selection);
std::unique_ptr<bpk_read> many_read(bpk_stream& stream, Selections selections, Budget budget);
// As bpk_inspect_begin.
std::unique_ptr<bpk_read> inspection(bpk_stream& stream, int64_t first, int64_t count,
                                     bpk_part* parts, bool verify);

}  // namespace bpk
