// A model's file: a coding program, and its parameters for each kind of band.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "format/model_use.hpp"
#include "kernels/program.hpp"

namespace bpk {

class VerifiedProgram;

// It never changes, so threads and streams may share it.
class Model {
 public:
  // Throws BPK_CORRUPT or BPK_UNSUPPORTED unless the model is safe to run on any cell.
  explicit Model(ByteSpan file);
  static std::shared_ptr<const Model> shipped();

  const Fingerprint& fingerprint() const { return fingerprint_; }
  const VerifiedProgram& program() const { return *program_; }
  // As the file has it.
  ByteSpan program_bytes() const;
  // With a part's changes, each within its range.
  std::vector<int32_t> parameters(int kind, const ParameterChanges& changes = {}) const;
  std::shared_ptr<const Program> load(int kind, const ParameterChanges& changes) const;

 private:
  Fingerprint fingerprint_;
  std::shared_ptr<const VerifiedProgram> program_;
  std::array<std::vector<int32_t>, kBandKinds> parameters_;
};

std::string hexadecimal(const Fingerprint& fingerprint);

}  // namespace bpk
