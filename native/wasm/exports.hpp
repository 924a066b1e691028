// What the module's functions share. JavaScript passes and gets numbers, and knows no struct.
#pragma once

#include <vector>

#include "boundpack.h"

#define EXPORT(name) extern "C" __attribute__((export_name(#name)))

namespace bpk::wasm {

// For the next call of the C API. It keeps that call's message.
bpk_call* call();
// What the last function found, beside its status. A double holds any address or size.
std::vector<double>& results();

inline double address_of(const void* place) { return double(reinterpret_cast<uintptr_t>(place)); }

}  // namespace bpk::wasm
