// A part's descriptor: everything but its blocks.
#pragma once

#include <optional>

#include "format/axis_map.hpp"
#include "format/grid.hpp"
#include "format/header.hpp"
#include "format/layer.hpp"
#include "format/payload.hpp"
#include "format/progression.hpp"
#include "format/pyramid.hpp"
#include "format/repeats.hpp"
#include "format/sparse.hpp"

namespace bpk {

constexpr int64_t kMaxPointOffsets = 1 << 20;
constexpr size_t kMaxValuesApart = 128;
constexpr int64_t kStoredBlockCells = 1 << 14;

// What the encoder measured on the decoded part. The decoder does not use it.
struct MeasuredErrors {
  uint64_t cells = 0;  // those that count: finite, not kept and not masked
  double largest = 0, rms = 0;
  double largest_share = 0;  // of the value, under a pointwise bound
};

// The format's "classes". Cells of class c > 0 are holes in the values, and decode to
// palette[c - 1]. The band has length one along the batch or z axis if it is the same all along it.
struct SpecialCells {
  std::vector<uint64_t> palette;
  bool first_is_mask = false;  // whether class 1 is a masked array's mask
  Layer layer;
  int transparent = 0;  // in an overlay, the class of the cells that it leaves as they are, or 0
};

// The format's "nudges": for each point, the low and high word of what to add to its bit pattern.
std::vector<Geometry> point_offset_geometries(const Grid& grid);

// What a stored overview's means are of, so that a reader can tell whether a fill is among them.
struct AveragedCells {
  uint64_t lowest = 0, highest = 0;
  std::vector<uint64_t> apart;  // values that are in no mean
};

// Without a pyramid, the values' bands hold the grid's points themselves: a lattice.
struct CodedPart {
  MeasuredErrors errors;
  Repeats repeats;
  AxisMap axes;  // of the distinct cells, if there are repeats
  Grid grid{};
  std::optional<Progression> progression;
  std::optional<Pyramid> pyramid;
  Layer values;
  std::optional<SpecialCells> special;
  std::optional<Sparse> corrections, patches;
  std::optional<Layer> point_offsets;
  AveragedCells averaged;  // of an overview

  int transparent() const { return special ? special->transparent : 0; }
  int least_version() const {
    return !repeats.empty() || progression || transparent() || (pyramid && pyramid->is_linear())
               ? 2
               : 1;
  }
  // Those that it has, in the order of their blocks.
  std::vector<const Layer*> layers() const;
  Numbers block_sizes() const;
  // The whole descriptor of part `number`.
  Bytes frame(const Header& header, int64_t number, const std::vector<uint32_t>& checksums) const;
};

// A stored part holds each cell's value, followed in a masked array by a byte for its mask.
inline int stored_cell_bytes(const Header& header) {
  return header.type().size + bool(header.fill);
}
// The last block is padded to an even size.
Numbers stored_block_sizes(const Header& header, int64_t cells);
Bytes stored_frame(const Header& header, int64_t number, int64_t cells, ByteSpan payload);

// Of an overlay that replaces no cell, or an overview that a tile goes without.
Bytes empty_frame(int64_t number);

struct Part {
  std::optional<CodedPart> coded;  // none if it is stored or empty
  bool is_empty = false;
  PayloadIndex payload;

  // Up to the checksums of its blocks, which it leaves out.
  static Part read_fields(Reader& reader, const Header& header, int64_t number,
                          Allowance& allowance);
  static Part read(ByteSpan frame, const Header& header, int64_t number, Allowance& allowance);
};

}  // namespace bpk
