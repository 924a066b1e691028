// A stream's header, and the directory that says where its parts lie.
#pragma once

#include <optional>

#include "base/boxes.hpp"
#include "base/bytes.hpp"
#include "base/cell_type.hpp"

namespace bpk {

constexpr uint8_t kMagic[] = {0x89, 'B', 'P', 'K'};
constexpr int kFormatVersion = 1;
constexpr int64_t kMaxPartCells = 1 << 27;

// Of any rank.
struct Region {
  Shape start, shape;
};

inline bool depends_on_range(bpk_mode mode) { return mode == BPK_RANGE_ERROR || mode == BPK_PSNR; }

struct Header {
  bpk_dtype dtype = BPK_FLOAT32;
  bool big_endian = false;  // how Python hands the result out
  Shape shape, part_shape;
  bpk_mode mode = BPK_LOSSLESS;
  double bound = 0;     // as the user named it
  double resolved = 0;  // in the array's units, for the modes that depend on its range
  bool rewritable = false;
  std::optional<uint64_t> fill;  // the fill value's bit pattern, if this is a masked array
  std::optional<Bytes> model;    // if one is embedded
  Bytes note;                    // about the file that the array came from; decoding ignores it

  CellType type() const { return CellType::of(dtype); }
  Shape part_counts() const;
  int64_t parts() const { return cell_count(part_counts()); }
  Region part_region(int64_t number) const;
  // The directory holds the start of every part but the first. Its size stops at INT64_MAX.
  int64_t directory_size() const { return capped_product(8, std::max<int64_t>(parts() - 1, 0)); }

  // With the magic.
  Bytes to_bytes() const;
  // How many bytes it has, from the stream's first kHeadBytes or all that there are.
  static constexpr int kHeadBytes = sizeof kMagic + kFrameHead;
  static int64_t size_of(ByteSpan head);
  // From at least that many.
  static Header read(ByteSpan head);
};

}  // namespace bpk
