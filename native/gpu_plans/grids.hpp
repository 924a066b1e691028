// The records from which kernels map points to values.
#pragma once

#include "plan.hpp"

namespace bpk::gpu {

// With the traits of a GridKind.
Code with_grid(Code kernel, const Grid& grid);
int64_t record_grid(Jobs& jobs, const Grid& grid);
// Pairs of words, from class 0 on.
int64_t record_palette(Jobs& jobs, const CodedPart& part);
int64_t record_progression(Jobs& jobs, const CodedPart& part, const Box& box);

}  // namespace bpk::gpu
