// Raw DEFLATE data, as RFC 1951 defines it.
#pragma once

#include "base/bytes.hpp"

namespace bpk::ir {

// Throws ProgramError unless the data ends with its last block, and gives at most `max_size` bytes.
Bytes inflate(ByteSpan data, int64_t max_size);

}  // namespace bpk::ir
