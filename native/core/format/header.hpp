// A stream's header, and the directory that says where its parts lie.
#pragma once

#include <optional>

#include "base/boxes.hpp"
#include "base/bytes.hpp"
#include "base/cell_type.hpp"

namespace bpk {

constexpr uint8_t kMagic[] = {0x89, 'B', 'P', 'K'};
constexpr int kFormatVersion = 2;
constexpr int kMaxOverlays = 15;
constexpr int kOverviewShift = 3;  // a stored overview has blocks of eight along its axes
constexpr int kLastTimeBase = 13;
constexpr int64_t kMaxPartCells = 1 << 27;

// Of any rank.
struct Region {
  Shape start, shape;
};

// They overlap.
Region intersection(Region region, const Region& other);
// `region`, counted from the corner of `outer`.
Region within(Region region, const Region& outer);
// The blocks of 2^shift cells along each axis that a region touches. It has cells.
Region blocks_of(const Region& cells, const Shape& shifts);

inline bool depends_on_range(bpk_mode mode) { return mode == BPK_RANGE_ERROR || mode == BPK_PSNR; }

// The array is cut into tiles. A tile has a part for each component of its cells, and after each of
// those its overlays: parts that replace some of the cells. If the stream stores overviews, a tile
// ends with one for each component. They are parts too, but numbered after all the others.
struct PartPlace {
  int64_t tile;
  int component, overlay;  // 0 for the part that the overlays lie on
};

struct Header {
  int version = 1;  // at least; see `least_version`
  bpk_dtype dtype = BPK_FLOAT32;
  bool big_endian = false;  // how Python hands the result out
  bpk_time_unit time_unit{};
  Shape shape, part_shape;
  int overlays = 0;
  bpk_mode mode = BPK_LOSSLESS;
  double bound = 0;              // as the user named it
  double resolved = 0;           // in the array's units, for the modes that depend on its range
  double floor = 0;              // of a pointwise bound
  bool rewritable = false;       // if there are overlays, of the last alone
  std::optional<uint64_t> fill;  // the fill value's bit pattern, if this is a masked array
  uint64_t imaginary_fill = 0;
  std::optional<Bytes> model;  // if one is embedded
  Bytes note;                  // about the file that the array came from; decoding ignores it
  uint64_t overview_axes = 0;  // bit n if the stored overviews shrink axis n; 0 if there are none

  CellType type() const { return CellType::of(dtype); }
  Shape part_counts() const;
  int components() const { return 1 + is_complex(dtype); }
  int parts_per_tile() const { return components() * (1 + overlays); }
  int64_t tiles() const { return cell_count(part_counts()); }
  int64_t parts() const { return capped_product(tiles(), parts_per_tile()); }
  int64_t overview_parts() const {
    return overview_axes ? capped_product(tiles(), components()) : 0;
  }
  int64_t all_parts() const { return capped_sum(parts(), overview_parts()); }
  bool is_overview(int64_t number) const { return overview_axes && number >= parts(); }
  PartPlace place_of(int64_t number) const {
    if (is_overview(number))
      return {(number - parts()) / components(), int((number - parts()) % components()), 0};
    const int within = int(number % parts_per_tile());
    return {number / parts_per_tile(), within / (1 + overlays), within % (1 + overlays)};
  }
  // How many parts come before it in the stream.
  int64_t position_of(int64_t number) const;
  Region tile_region(int64_t number) const;
  // That of its tile; for an overview, the blocks that the tile touches.
  Region part_region(int64_t number) const;
  Shape overview_shifts() const;
  // That of a stream whose one part would be read as this overview is.
  Header overview_header(int64_t number) const;
  // What overviews add to the header.
  int64_t overview_field_bytes() const;
  // The directory holds the start of every part but the first. Its size stops at INT64_MAX.
  int64_t directory_size() const {
    return capped_product(8, std::max<int64_t>(all_parts() - 1, 0));
  }

  // That the header itself needs. Its parts may need more.
  int least_version() const { return overview_axes ? 2 : least_version_without_overviews(); }
  int least_version_without_overviews() const {
    return dtype > BPK_BOOL || overlays || floor ? 2 : 1;
  }
  // With the magic.
  Bytes to_bytes() const;
  // How many bytes it has, from the stream's first kHeadBytes or all that there are.
  static constexpr int kHeadBytes = sizeof kMagic + kFrameHead;
  static int64_t size_of(ByteSpan head);
  // From at least that many.
  static Header read(ByteSpan head);
};

}  // namespace bpk
