// Encodes one part to a goal: takes out its repeats, picks the roles of its axes, and stores it if
// coding does not pay.
#pragma once

#include "encode/extent.hpp"
#include "encode/input.hpp"
#include "encode/options.hpp"
#include "encode/strategy.hpp"

namespace bpk {

EncodedPart encode_part(const WriteOptions& options, int64_t number, const Input& part,
                        const Goal& goal, Workers& workers, const Progress& progress);

// As it is.
EncodedPart store_part(const Header& header, int64_t number, const Input& part, Workers& workers);

// By a box from the middle: whether that alone takes a good share of `size` without loss.
bool is_clearly_below_lossless(const WriteOptions& options, int64_t number, const Input& part,
                               int64_t size, Workers& workers);

Extent measure_part(const WriteOptions& options, int64_t number, const Input& part,
                    const AxisMap& axes, Workers& workers);

}  // namespace bpk
