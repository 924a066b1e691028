// The reader's objects, as Python holds them.
#pragma once

#include "binding.hpp"
#include "decode/stream.hpp"

namespace bpk {

// _native.Stream
struct BoundStream {
  Flat<const uint8_t> head;
  std::unique_ptr<bpk_stream> stream;
  uint64_t max_work_bytes;
};

// _native.Part
struct BoundPart {
  SharedPart part;
};

}  // namespace bpk
