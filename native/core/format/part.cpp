#include "format/part.hpp"

namespace bpk {
namespace {

enum Kind { kStored, kCoded, kEmpty };
enum PartFlag {
  kWavelet = 1,
  kSpecial = 2,
  kCorrections = 4,
  kPatches = 8,
  kPointOffsets = 16,
  kRepeats = 32,
  kProgression = 64
};
enum SpecialFlag { kSharedByBatch = 1, kSharedByZ = 2, kFirstIsMask = 4, kTransparent = 8 };

uint32_t seed_of(int64_t number) { return uint32_t(number + 1); }

void write_errors(Writer& writer, const MeasuredErrors& errors, bpk_mode mode) {
  if (mode == BPK_LOSSLESS) return;
  writer.uint(errors.cells), writer.real(errors.largest), writer.real(errors.rms);
  if (mode == BPK_POINTWISE_ERROR) writer.real(errors.largest_share);
}

MeasuredErrors read_errors(Reader& reader, bpk_mode mode) {
  if (mode == BPK_LOSSLESS) return {};
  const auto error = [&] { return reader.real("an error is no number"); };
  return {reader.uint(), error(), error(), mode == BPK_POINTWISE_ERROR ? error() : 0};
}

void write_special(Writer& writer, const SpecialCells& special, int size) {
  const Tiling& blocks = special.layer.bands[0].blocks;
  writer.uint(kSharedByBatch * (blocks.shape[kBatch] == 1) + kSharedByZ * (blocks.shape[kZ] == 1) +
              kFirstIsMask * special.first_is_mask + kTransparent * (special.transparent > 0));
  write_block_shape(writer, blocks.tile), writer.uint(special.palette.size());
  for (uint64_t pattern : special.palette) writer.fixed(pattern, size);
  if (special.transparent) writer.uint(special.transparent);
  special.layer.write(writer);
}

SpecialCells read_special(Reader& reader, Allowance& allowance, Index shape, int size,
                          bool in_overlay) {
  const int64_t flags = reader.up_to(in_overlay ? 15 : 7);
  const Index block = read_block_shape(reader);
  std::vector<uint64_t> palette(size_t(reader.between(1, 255)));
  for (uint64_t& pattern : palette) pattern = reader.fixed(size);
  const int transparent =
      flags & kTransparent ? int(reader.between(1, int64_t(palette.size()))) : 0;
  if (flags & kSharedByBatch) shape[kBatch] = 1;
  if (flags & kSharedByZ) shape[kZ] = 1;
  Layer layer = Layer::read(reader, allowance, {{shape, block, true}});
  const Band& band = layer.bands[0];
  expect(band.low >= 0 && band.high <= int(palette.size()), "a class is not in the palette");
  return {std::move(palette), bool(flags & kFirstIsMask), std::move(layer), transparent};
}

CodedPart read_coded(Reader& reader, Allowance& allowance, const Header& header,
                     const Shape& part_shape, bool is_overlay) {
  const ModelName model = ModelName::read(reader);
  const int64_t flags = reader.up_to(header.version == 1 ? 31 : 127);
  CodedPart part;
  part.errors = read_errors(reader, header.mode);
  if (flags & kRepeats) part.repeats = read_repeats(reader, allowance, part_shape);
  part.axes.part_shape = flags & kRepeats ? distinct_shape(part.repeats) : part_shape;
  for (int64_t length : part.axes.part_shape)
    part.axes.roles.push_back(length > 1 ? int(reader.up_to(kX)) : 0);
  const Index shape = part.axes.shape();
  const Grid& grid = part.grid = Grid::read(reader, header.type());
  if (flags & kProgression) {
    expect(grid.words() == 1 && !(flags & (kWavelet | kPointOffsets)), "a misplaced progression");
    part.progression = Progression::read(reader, grid);
  }
  if (flags & kWavelet) part.pyramid = Pyramid::read(reader, shape, header.version);
  expect(grid.words() == 1 || !part.pyramid, "a pyramid's grid has more than one word");
  expect(part.pyramid || !(flags & kCorrections), "a lattice has corrections");
  part.values = Layer::read(
      reader, allowance,
      part.pyramid ? part.pyramid->geometries()
                   : std::vector<Geometry>(grid.words(), {shape, read_block_shape(reader), true}),
      model);
  if (flags & kSpecial)
    part.special = read_special(reader, allowance, shape, grid.size, is_overlay);
  if (flags & kCorrections) part.corrections = Sparse::read(reader, allowance, shape);
  if (flags & kPatches) part.patches = Sparse::read(reader, allowance, shape);
  if (flags & kPointOffsets) {
    expect(!part.pyramid && grid.words() == 1 && grid.last < kMaxPointOffsets, "misplaced nudges");
    part.point_offsets = Layer::read(reader, allowance, point_offset_geometries(grid));
  }
  return part;
}

CodedPart read_overview(Reader& reader, Allowance& allowance, const Header& own) {
  CodedPart part = read_coded(reader, allowance, own, own.shape, false);
  AveragedCells& it = part.averaged;
  it.lowest = reader.fixed(part.grid.size), it.highest = reader.fixed(part.grid.size);
  it.apart.resize(size_t(reader.up_to(kMaxValuesApart)));
  for (uint64_t& pattern : it.apart) pattern = reader.fixed(part.grid.size);
  return part;
}

void write_averaged(Writer& writer, const AveragedCells& cells, int size) {
  writer.fixed(cells.lowest, size), writer.fixed(cells.highest, size);
  writer.uint(cells.apart.size());
  for (const uint64_t pattern : cells.apart) writer.fixed(pattern, size);
}

}  // namespace

std::vector<Geometry> point_offset_geometries(const Grid& grid) {
  return std::vector<Geometry>(2, {{1, 1, 1, int64_t(grid.last) + 1}, {1, 1, 1, 8192}, true});
}

std::vector<const Layer*> CodedPart::layers() const {
  std::vector<const Layer*> found{&values};
  if (special) found.push_back(&special->layer);
  if (corrections) found.push_back(&corrections->layer);
  if (patches) found.push_back(&patches->layer);
  if (point_offsets) found.push_back(&*point_offsets);
  return found;
}

Numbers CodedPart::block_sizes() const {
  Numbers sizes;
  for (const Layer* layer : layers())
    for (const BlockRecord& it : layer->index) sizes.push_back(2 * it.words);
  return sizes;
}

Bytes CodedPart::frame(const Header& header, int64_t number,
                       const std::vector<uint32_t>& checksums) const {
  Writer writer;
  writer.uint(kCoded);
  (values.use ? values.use->name : ModelName()).write(writer);
  writer.uint(kWavelet * bool(pyramid) + kSpecial * bool(special) +
              kCorrections * bool(corrections) + kPatches * bool(patches) +
              kPointOffsets * bool(point_offsets) + kRepeats * !repeats.empty() +
              kProgression * bool(progression));
  if (!header.is_overview(number)) write_errors(writer, errors, header.mode);
  if (!repeats.empty()) write_repeats(writer, repeats, header.part_region(number).shape);
  for (size_t axis = 0; axis < axes.roles.size(); ++axis)
    if (axes.part_shape[axis] > 1) writer.uint(axes.roles[axis]);
  grid.write(writer);
  if (progression) progression->write(writer);
  pyramid ? pyramid->write(writer) : write_block_shape(writer, values.block());
  values.write(writer);
  if (special) write_special(writer, *special, grid.size);
  if (corrections) corrections->write(writer);
  if (patches) patches->write(writer);
  if (point_offsets) point_offsets->write(writer);
  if (header.is_overview(number)) write_averaged(writer, averaged, grid.size);
  for (const uint32_t sum : checksums) writer.fixed(sum, 4);
  return writer.frame(seed_of(number));
}

Numbers stored_block_sizes(const Header& header, int64_t cells) {
  Numbers sizes;
  for (; cells > 0; cells -= kStoredBlockCells)
    sizes.push_back((std::min(cells, kStoredBlockCells) * stored_cell_bytes(header) + 1) / 2 * 2);
  return sizes;
}

Bytes stored_frame(const Header& header, int64_t number, int64_t cells, ByteSpan payload) {
  Writer writer;
  writer.uint(kStored);
  for (const uint32_t sum :
       group_checksums(payload, group_bounds(stored_block_sizes(header, cells))))
    writer.fixed(sum, 4);
  return writer.frame(seed_of(number));
}

Bytes empty_frame(int64_t number) {
  Writer writer;
  writer.uint(kEmpty);
  return writer.frame(seed_of(number));
}

Part Part::read_fields(Reader& reader, const Header& header, int64_t number, Allowance& allowance) {
  const Shape shape = header.part_region(number).shape;
  const uint64_t kind = reader.uint();
  const bool is_overlay = header.place_of(number).overlay, is_overview = header.is_overview(number);
  if (kind > (header.version == 1 ? kCoded : kEmpty))
    fail(BPK_UNSUPPORTED, "a part of kind " + std::to_string(kind) + " needs a newer boundpack");
  Part part;
  if (kind == kCoded && is_overview)
    part.coded = read_overview(reader, allowance, header.overview_header(number));
  else if (kind == kCoded)
    part.coded = read_coded(reader, allowance, header, shape, is_overlay);
  part.is_empty = kind == kEmpty;
  expect(is_overlay || is_overview || !part.is_empty, "an empty part is no overlay");
  expect(!is_overview || part.is_empty || (part.coded && !part.coded->values.use),
         "an overview is neither empty nor coded with tables");
  const int64_t stored = kind == kStored ? cell_count(shape) : 0;
  part.payload.bounds =
      group_bounds(part.coded ? part.coded->block_sizes() : stored_block_sizes(header, stored));
  return part;
}

Part Part::read(ByteSpan frame, const Header& header, int64_t number, Allowance& allowance) {
  Reader reader(frame, seed_of(number), "descriptor");
  Part part = read_fields(reader, header, number, allowance);
  part.payload.read_checksums(reader);
  reader.finish();
  return part;
}

}  // namespace bpk
