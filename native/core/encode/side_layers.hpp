// Codes what goes beside a part's values: its special cells, corrections and patches.
#pragma once

#include "encode/quantise.hpp"
#include "format/sparse.hpp"

namespace bpk {

// The cells must have classes.
CodedLayer code_classes(const PartCells& cells, const Effort& effort, Workers& workers);
// In bits, for a part that is `scale` times as large as this sample.
double estimate_classes(Cells<const uint8_t> classes, const Effort& effort, double scale,
                        Workers& workers);

struct CodedSparse {
  std::optional<Sparse> list;  // none if it would be empty
  CodedLayer blocks;           // whose layer is the list's
};

CodedSparse code_corrections(const BoundViolations& found, const Index& shape, const Effort& effort,
                             Workers& workers);
CodedSparse code_patches(const BoundViolations& found, const Index& shape, const Effort& effort,
                         Workers& workers);
// The bits of both.
double estimate_fixes(const BoundViolations& found, int64_t cells);

}  // namespace bpk
