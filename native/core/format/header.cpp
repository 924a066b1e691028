#include "format/header.hpp"

namespace bpk {
namespace {

enum HeaderFlag {
  kBigEndian = 1,
  kMasked = 2,
  kRewritable = 4,
  kParted = 8,
  kEmbedded = 16,
  kNoted = 32,
  kOverlaid = 64,
  kFloored = 128,
  kOverviews = 256
};

void read_shapes(Reader& reader, bool parted, Header& header) {
  header.shape.resize(size_t(reader.up_to(BPK_MAX_RANK)));
  // INT64_MAX itself is a size that is allowed.
  int64_t bytes = item_size(header.dtype);
  bool too_large = false;
  for (int64_t& length : header.shape) {
    length = int64_t(reader.uint());
    too_large |= length < 0 || __builtin_mul_overflow(bytes, length ? length : 1, &bytes);
  }
  expect(!too_large, "the shape is impossibly large");
  for (int64_t length : header.shape)
    header.part_shape.push_back(parted && length > 1 ? reader.between(1, length)
                                                     : std::max<int64_t>(length, 1));
  expect(!cell_count(header.shape) || cell_count(header.part_shape) <= kMaxPartCells,
         "the parts are too large");
}

void read_overview_fields(Reader& reader, Header& header) {
  const uint64_t axes = header.overview_axes = reader.uint();
  expect(axes && size_t(bit_length(axes)) <= header.shape.size(), "an overview has no such axes");
}

}  // namespace

Region intersection(Region region, const Region& other) {
  for (size_t axis = 0; axis < region.shape.size(); ++axis) {
    const int64_t stop =
        std::min(region.start[axis] + region.shape[axis], other.start[axis] + other.shape[axis]);
    region.start[axis] = std::max(region.start[axis], other.start[axis]);
    region.shape[axis] = stop - region.start[axis];
  }
  return region;
}

Region within(Region region, const Region& outer) {
  for (size_t axis = 0; axis < region.shape.size(); ++axis) region.start[axis] -= outer.start[axis];
  return region;
}

Region blocks_of(const Region& cells, const Shape& shifts) {
  Region blocks = cells;
  for (size_t axis = 0; axis < shifts.size(); ++axis) {
    const int64_t first = cells.start[axis] >> shifts[axis];
    blocks.start[axis] = first;
    blocks.shape[axis] = ((cells.start[axis] + cells.shape[axis] - 1) >> shifts[axis]) - first + 1;
  }
  return blocks;
}

Shape Header::part_counts() const {
  Shape counts(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    counts[axis] = ceil_div(shape[axis], part_shape[axis]);
  return counts;
}

int64_t Header::position_of(int64_t number) const {
  if (!overview_axes) return number;
  const auto [tile, component, overlay] = place_of(number);
  return tile * (parts_per_tile() + components()) +
         (is_overview(number) ? parts_per_tile() + component : number % parts_per_tile());
}

Region Header::part_region(int64_t number) const {
  return is_overview(number) ? blocks_of(tile_region(number), overview_shifts())
                             : tile_region(number);
}

Shape Header::overview_shifts() const {
  Shape shifts(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (overview_axes >> axis & 1) shifts[axis] = kOverviewShift;
  return shifts;
}

Header Header::overview_header(int64_t number) const {
  Header own;
  own.version = kFormatVersion;
  own.dtype = type().size <= (type().is_float() ? 4 : 2) ? BPK_FLOAT32 : BPK_FLOAT64;
  own.shape = own.part_shape = part_region(number).shape;
  return own;
}

int64_t Header::overview_field_bytes() const {
  Header plain = *this;
  plain.overview_axes = 0;
  return int64_t(to_bytes().size() - plain.to_bytes().size());
}

Region Header::tile_region(int64_t number) const {
  Region region{shape, shape};
  number = place_of(number).tile;
  for (size_t axis = shape.size(); axis--;) {
    const int64_t count = ceil_div(shape[axis], part_shape[axis]);
    region.start[axis] = number % count * part_shape[axis], number /= count;
    region.shape[axis] = std::min(part_shape[axis], shape[axis] - region.start[axis]);
  }
  return region;
}

Bytes Header::to_bytes() const {
  const bool parted = tiles() > 1;
  Writer writer;
  writer.uint(std::max(version, least_version())), writer.uint(dtype);
  if (is_time(dtype)) writer.uint(time_unit.base), writer.uint(time_unit.count);
  writer.uint(kBigEndian * big_endian + kMasked * bool(fill) + kRewritable * rewritable +
              kParted * parted + kEmbedded * bool(model) + kNoted * !note.empty() +
              kOverlaid * (overlays > 0) + kFloored * (floor > 0) +
              kOverviews * (overview_axes > 0));
  writer.uint(shape.size());
  for (int64_t length : shape) writer.uint(length);
  for (size_t axis = 0; parted && axis < shape.size(); ++axis)
    if (shape[axis] > 1) writer.uint(part_shape[axis]);
  if (overlays) writer.uint(overlays);
  writer.uint(mode);
  if (mode != BPK_LOSSLESS) writer.real(bound);
  if (depends_on_range(mode)) writer.real(resolved);
  if (floor) writer.real(floor);
  if (fill) writer.fixed(*fill, type().size);
  if (fill && is_complex(dtype)) writer.fixed(imaginary_fill, type().size);
  if (overview_axes) writer.uint(overview_axes);
  if (model) writer.uint(model->size()), writer.bytes(*model);
  if (!note.empty()) writer.uint(note.size()), writer.bytes(note);
  Bytes bytes = writer.frame(0);
  bytes.insert(bytes.begin(), std::begin(kMagic), std::end(kMagic));
  return bytes;
}

int64_t Header::size_of(ByteSpan head) {
  expect(head.size >= 4 && std::equal(kMagic, kMagic + 4, head.data),
         "this is not a boundpack array stream");
  return 4 + frame_layout(head.slice(4, head.size - 4)).size;
}

Header Header::read(ByteSpan head) {
  const int64_t size = size_of(head);
  expect(size <= head.size, "the header is damaged or cut short");
  Reader reader(head.slice(4, size - 4), 0, "header");
  const uint64_t version = reader.uint();
  if (!version || version > kFormatVersion)
    fail(BPK_UNSUPPORTED, "the stream has format version " + std::to_string(version) +
                              ", and this boundpack reads up to " + std::to_string(kFormatVersion) +
                              ": upgrade boundpack");
  Header header;
  header.version = int(version);
  header.dtype = bpk_dtype(reader.up_to(version == 1 ? BPK_BOOL : BPK_TIMEDELTA64));
  if (is_time(header.dtype))
    header.time_unit = {int(reader.up_to(kLastTimeBase)), int(reader.between(1, INT32_MAX))};
  const int64_t flags = reader.up_to(version == 1 ? 63 : 511);
  header.big_endian = flags & kBigEndian && header.type().size > 1 && header.dtype != BPK_BFLOAT16;
  header.rewritable = flags & kRewritable;
  read_shapes(reader, flags & kParted, header);
  if (flags & kOverlaid) header.overlays = int(reader.between(1, kMaxOverlays));
  header.mode = bpk_mode(reader.up_to(BPK_MAX_BYTES));
  if (header.mode != BPK_LOSSLESS) header.bound = reader.real("the bound is no number");
  if (depends_on_range(header.mode)) header.resolved = reader.real("the bound is no number");
  if (flags & kFloored) header.floor = reader.real("the bound is no number");
  if (flags & kMasked) header.fill = reader.fixed(header.type().size);
  if (header.fill && is_complex(header.dtype))
    header.imaginary_fill = reader.fixed(header.type().size);
  if (flags & kOverviews) read_overview_fields(reader, header);
  if (flags & kEmbedded) header.model = reader.take(reader.up_to(INT64_MAX)).copy();
  if (flags & kNoted) header.note = reader.take(reader.up_to(INT64_MAX)).copy();
  reader.finish();
  return header;
}

}  // namespace bpk
