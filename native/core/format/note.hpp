// Gives a finished stream a note.
#pragma once

#include "base/bytes.hpp"

namespace bpk {

// Unless it has one. No part depends on the header's bytes, so the parts only move.
Bytes with_note(ByteSpan stream, ByteSpan note);

}  // namespace bpk
