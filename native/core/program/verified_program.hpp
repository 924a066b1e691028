// A coding program that is safe to run on any cell. docs/model-format.md gives the rules.
#pragma once

#include <optional>

#include "program/compile.hpp"

namespace bpk {

class VerifiedProgram {
 public:
  // Throws ir::ProgramError. The shipped network needs no bytecode, since a kernel spells it out.
  VerifiedProgram(ByteSpan serialised, bool is_network);

  ByteSpan bytes() const { return bytes_; }
  bool is_network() const { return !compiled_; }
  const std::vector<ir::Range>& parameter_ranges() const { return parameter_ranges_; }
  // For one lane: in all, and once the slot is known.
  int64_t work() const { return work_; }
  int64_t late_work() const { return late_work_; }

  // The parameters must lie within their ranges.
  std::shared_ptr<const Program> load(const std::vector<int32_t>& parameters) const;

 private:
  Bytes bytes_;
  std::vector<ir::Range> parameter_ranges_;
  int64_t work_, late_work_;
  std::optional<ir::Compiled> compiled_;
  std::vector<int32_t> logistic_, bins_;  // the network's tables
};

}  // namespace bpk
