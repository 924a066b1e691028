#include "encode/part_cells.hpp"

#include "encode/device.hpp"

namespace bpk {

PartCells PartCells::with_special(const std::vector<uint64_t>& patterns, Workers& workers) const {
  PartCells marked = *this;
  if (patterns.empty()) return marked;
  const auto found =
      classes ? copy_on(values.device, classes) : zeros_on<uint8_t>(values.device, values.shape);
  workers.each(pieces_on(values.device, values.shape, workers), [&](const Box& piece) {
    const Cells<uint8_t> share = found.window(piece);
    size_t number = palette.size();
    for (uint64_t pattern : patterns) {
      mark_pattern(type.size, values_in(piece), pattern, share, uint8_t(++number));
      if (type.is_float() && !pattern)
        mark_pattern(type.size, values_in(piece), type.sign_bit(), share, uint8_t(number));
    }
  });
  marked.classes = {found, found.owner};
  marked.palette.insert(marked.palette.end(), patterns.begin(), patterns.end());
  return marked;
}

}  // namespace bpk
