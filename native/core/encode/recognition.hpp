// Tells from a chunk's values alone whether some were decoded from a chunk under the same bound.
#pragma once

#include "encode/input.hpp"
#include "encode/options.hpp"

namespace bpk {

enum class Origin {
  kNew,
  kNested,       // they lie on a rewritable lattice, which may round them again
  kWatermarked,  // they may have used up their error
};

// `ignored` has a flag for each cell and component, or is null.
Origin origin_of(const Input& chunk, const WriteOptions& options, const uint8_t* ignored);

}  // namespace bpk
