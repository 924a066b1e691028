// The blocks that a caller wants of an overview, and where their means go.
#pragma once

#include <map>

#include "decode/averaging.hpp"
#include "decode/selection.hpp"

namespace bpk {

class OverviewOutput {
 public:
  // Holds the arguments of bpk_overview_begin to the stream.
  OverviewOutput(const Header& header, int level, uint64_t axes, const bpk_slice* slices,
                 const bpk_array& out);

  // Each axis shrinks by two to that power.
  const Shape& shifts() const { return shifts_; }
  // The array's cells in those blocks.
  const Region& cells() const { return cells_; }

  // Takes a tile's `share` of those cells, summed for each component. A block that lies in several
  // tiles waits for the last of them.
  void add(const Region& share, const std::vector<Sums>& sums);
  int64_t waiting_bytes() const { return waiting_bytes_; }

 private:
  struct Waiting {
    std::vector<Sums> sums;
    int64_t cells_to_come;
  };

  Region cells_of(const Region& blocks) const;
  std::vector<Region> pieces_of(const Region& share) const;
  void write(const Region& blocks, const std::vector<Sums>& sums) const;

  const Shape& shape_;
  Shape shifts_;
  Selection out_;
  bool is_double_;
  Region cells_;
  std::map<Shape, Waiting> waiting_;  // by their first blocks
  int64_t waiting_bytes_ = 0;
};

}  // namespace bpk
