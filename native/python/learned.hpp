// The encoder's hook for the learned coder, which is written in Python.
#pragma once

#include "binding.hpp"
#include "encode/layers.hpp"

namespace bpk {

// `coder` is a ValueCoder of array/learned/bands.py, and must outlive the result. The result takes
// the GIL when it is called, and throws what Python raised.
ValueCoder value_coder_of(nb::handle coder);

}  // namespace bpk
