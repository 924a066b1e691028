// What a store needs of one chunk: missing cells stay missing, and valid ones valid.
#pragma once

#include <array>

#include "encode/input.hpp"
#include "encode/options.hpp"

namespace bpk {

// See bpk_chunk.
struct ChunkRules {
  std::optional<uint64_t> fill;
  std::optional<std::array<double, 2>> valid_range;
  bool exact = false, padded_with_fill = false;
};

// Adds to the values that are kept, or takes the bound away.
void apply_chunk_rules(const ChunkRules& rules, const Strided& values, WriteOptions& options,
                       Workers& workers);

// Unless it is there already.
void add_kept(std::vector<Number>& keep, Number value);
// Sorts them, and drops NaN and the infinities, which are kept anyway.
void settle_kept(std::vector<Number>& keep);

}  // namespace bpk
