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
  std::optional<ByteSpan> previous{};  // if the caller passes it; empty for a new chunk
  uint64_t imaginary_fill = 0;
};

// Adds to the values that are kept and to the thresholds, or takes the bound away.
void apply_chunk_rules(const ChunkRules& rules, const Input& chunk, WriteOptions& options,
                       Workers& workers);

// As the type holds it.
void add_threshold(WriteOptions& options, double value);
// Unless it is there already.
void add_kept(std::vector<Number>& keep, Number value);
// Sorts them, and drops NaN and the infinities, which are kept anyway.
void settle_kept(std::vector<Number>& keep);

}  // namespace bpk
