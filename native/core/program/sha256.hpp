// SHA-256, as FIPS 180-4 defines it.
#pragma once

#include <array>

#include "base/bytes.hpp"

namespace bpk {

std::array<uint8_t, 32> sha256(ByteSpan message);

}  // namespace bpk
