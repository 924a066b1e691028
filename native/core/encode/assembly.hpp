// Carries out a plan for a part, and writes its descriptor and payload.
#pragma once

#include "encode/part_statistics.hpp"
#include "encode/quantise.hpp"
#include "format/axis_map.hpp"
#include "format/header.hpp"

namespace bpk {

struct EncodedPart {
  Bytes frame, payload;
  int64_t patched = 0;  // cells
  bool modelled = false;

  int64_t size() const { return int64_t(frame.size() + payload.size()); }
};

// A copy may have another coder, or another stretch of the progress.
struct Assembler {
  const Header& header;
  int64_t number;
  const AxisMap& axes;
  PartStatistics& statistics;
  const Effort& effort;
  const ValueCoder* coder;  // null for tables alone
  Workers& workers;
  Progress progress;

  // None if the plan cannot be rid of its bias.
  std::optional<EncodedPart> run(const Plan& plan, const PartCells& cells,
                                 const ErrorLimits& limits) const;
  // `points` are the cells' places among their distinct values: see `dictionary_points`.
  EncodedPart run_dictionary(Array<int32_t> points, const PartCells& cells) const;
};

}  // namespace bpk
