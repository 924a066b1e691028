#include "encode/part_cells.hpp"

#include "encode/cell_scans.hpp"

namespace bpk {

PartCells PartCells::with_special(const std::vector<uint64_t>& patterns, Workers& workers) const {
  PartCells marked = *this;
  if (patterns.empty()) return marked;
  const auto found = Array<uint8_t>::empty(values.shape);
  workers.each(workers.pieces(whole(values.shape)), [&](const Box& piece) {
    const Cells<uint8_t> share = found.window(piece);
    if (classes)
      copy_cells(classes.window(piece), share, 1);
    else
      each_row(share.shape, [&](int64_t b, int64_t z, int64_t y) {
        std::memset(share.row(b, z, y), 0, size_t(share.shape[kX]));
      });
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
