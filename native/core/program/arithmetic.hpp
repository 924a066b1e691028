// The meaning of the arithmetic operations, for numbers and for ranges of them.
#pragma once

#include "program/graph.hpp"

namespace bpk::ir {

// The result for sources of the right types. Those that the operation lacks do not count.
int64_t fold(Op op, Type type, int64_t a, int64_t b, int64_t c);

// The result's range before any wrapping. It stops at INT64_MAX, which only a product can pass.
Range exact_range(Op op, Range a, Range b, Range c);

}  // namespace bpk::ir
