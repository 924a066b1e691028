// Sparse lists of amounts to add to single cells: a part's corrections and its patches.
#pragma once

#include "base/cells.hpp"
#include "format/layer.hpp"

namespace bpk {

// Entries are listed tile by tile, so that a region needs only its own.
struct Sparse {
  Tiling tiles;
  Numbers bounds;  // tile t owns the entries from bounds[t] to bounds[t + 1]
  // Signed gaps between the cells, then the low and high words of each amount's size less one.
  Layer layer;

  static std::vector<Geometry> geometries(int64_t entries);

  // A piece of a box whose tiles follow one another, and its box of the lists.
  struct Piece {
    Box cells, entries;
  };
  std::vector<Piece> pieces(const Box& box) const;

  // Adds a piece's amounts, wrapping, to `target`, which holds its cells with any strides. `lists`
  // has the piece's entries of the three bands, one after another.
  void scatter(const Piece& piece, const int32_t* lists, Cells<void> target, int cell_bytes) const;

  void write(Writer& writer) const;
  static Sparse read(Reader& reader, Allowance& allowance, const Index& shape);
};

}  // namespace bpk
