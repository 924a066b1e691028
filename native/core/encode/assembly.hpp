// Carries out a plan for a part, and writes its descriptor and payload.
#pragma once

#include "encode/part_statistics.hpp"
#include "encode/quantise.hpp"
#include "format/part.hpp"

namespace bpk {

struct EncodedPart {
  Bytes frame, payload;
  int64_t patched = 0;               // cells
  std::optional<CodedPart> coded{};  // what the frame says, unless the part is stored or empty
  bool may_lose_to_lossless = false;
  Array<const uint8_t> resident{};  // the payload, if it lies on a device

  int64_t payload_size() const { return int64_t(payload.size()) + resident.size(); }
  int64_t size() const { return int64_t(frame.size()) + payload_size(); }
  // After a change to `coded`, or for another place in a stream.
  void reframe(const Header& header, int64_t number);
};

using Attempt = std::optional<EncodedPart>;

// Of two that are as large, the first stays.
inline void keep_smaller(Attempt& best, Attempt other) {
  if (other && (!best || other->size() < best->size())) best = std::move(other);
}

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
  // Point n decodes to the bit pattern `table[n]`.
  EncodedPart run_table(Array<int32_t> points, const std::vector<uint64_t>& table,
                        const PartCells& cells, const BoundViolations& found) const;
  // `misses` are the cells to patch, by their places in C order.
  EncodedPart run_progression(Array<int32_t> points, const Progression& progression,
                              const PartCells& cells, BoundViolations found,
                              const std::vector<BoundViolations::Patch>& misses) const;
};

}  // namespace bpk
