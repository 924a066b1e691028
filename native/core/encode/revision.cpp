#include "encode/revision.hpp"

#include "decode/reads.hpp"

namespace bpk {
namespace {

// Shares of the cells. With fewer spent ones they are coded exactly, and with more the old parts
// stay.
constexpr double kFewSpent = 0.02, kManySpent = 0.5;
constexpr Budget kNoBudget{INT64_MAX / 2};

// In C order.
Bytes decoded_cells(bpk_stream& stream, Workers& workers) {
  const Header& header = stream.header;
  Bytes cells(addressable(cell_count(header.shape) * item_size(header.dtype)));
  const bpk_array out{sizeof out,
                      header.dtype,
                      int(header.shape.size()),
                      header.shape.data(),
                      cells.data(),
                      nullptr,
                      nullptr,
                      nullptr};
  region_read(stream, Selection::of(header, nullptr, out))->step({}, kNoBudget, workers, {});
  return cells;
}

// All but the overlays past so many.
std::vector<EncodedPart> parts_of(bpk_stream& stream, int overlays, Workers& workers) {
  std::vector<EncodedPart> parts;
  for (int64_t number = 0; number < stream.parts; ++number) {
    if (stream.header.place_of(number).overlay > overlays) continue;
    const auto read = inspection(stream, number, 1, nullptr, false);
    read->step({}, kNoBudget, workers, {});
    const OpenPart& part = *read->last_part;
    parts.push_back(
        {{}, stream.head.slice(part.payload_start, part.payload.size()).copy(), 0, part.coded});
  }
  return parts;
}

// A stream of just those parts.
Bytes stream_of(Header header, int overlays, std::vector<EncodedPart> parts) {
  header.overlays = overlays;
  Writer directory, body;
  const Bytes head = header.to_bytes();
  for (size_t number = 0; number < parts.size(); ++number) {
    if (number)
      directory.fixed(head.size() + uint64_t(header.directory_size()) + body.data.size(), 8);
    parts[number].reframe(header, int64_t(number));
    body.bytes(parts[number].frame), body.bytes(parts[number].payload);
  }
  Writer all;
  all.bytes(head), all.bytes(directory.data), all.bytes(body.data);
  return std::move(all.data);
}

}  // namespace

void plan_revision(ByteSpan previous, const Input& chunk, WriteOptions& options, Workers& workers) {
  Header& header = options.header;
  header.rewritable = false;
  if (!previous.size || !cell_count(header.shape)) return;
  bpk_stream stream(previous, previous.size);
  const Header& old = stream.header;
  expect(old.dtype == header.dtype && old.shape == header.shape && !old.fill,
         "the chunk's previous stream holds an array of another shape or type");

  const CellType type = header.type();
  const int components = header.components();
  const int64_t count = cell_count(header.shape) * components;
  Bytes values(size_t(count * type.size));
  for (int component = 0; component < components; ++component)
    chunk.component(component).values.copy_to(values.data() + component * type.size,
                                              item_size(header.dtype), workers);
  const auto same_as = [&](const Bytes& cells) {
    Bytes same(static_cast<size_t>(count));
    for (size_t n = 0, at = 0; n < same.size(); ++n, at += size_t(type.size))
      same[n] = type.load(&cells[at]) == type.load(&values[at]);
    return same;
  };
  Bytes unchanged = same_as(decoded_cells(stream, workers));

  // Any coding leaves zeros and kept values as they are.
  const std::vector<uint64_t> kept = kept_patterns(options.keep, type);
  const auto bounds =
      std::make_shared<std::vector<double>>(size_t(count / components), header.bound);
  int64_t spent = 0, ordinary = 0;
  for (int64_t n = 0; n < count; ++n) {
    const uint64_t pattern = type.load(&values[size_t(n * type.size)]);
    if (!pattern || !type.is_finite(pattern) || std::count(kept.begin(), kept.end(), pattern))
      continue;
    ++ordinary;
    if (unchanged[size_t(n)]) ++spent, (*bounds)[size_t(n / components)] = 0;
  }
  if (!spent) return;

  // Each spent cell must come back as it is: on the old lattice if that nests, else from old parts
  // that stay, else in an exact level of a map. A nesting overlay is replaced, never built upon.
  const bool is_few = double(spent) < kFewSpent * double(ordinary);
  const bool nests = old.rewritable && old.mode == header.mode && old.bound == header.bound;
  if (nests && !old.overlays && !is_few) return void(header.rewritable = true);
  const int overlays = old.overlays - nests;
  const bool can_stay = !is_few && !old.model &&
                        (nests || !old.rewritable || old.mode == BPK_LOSSLESS) &&
                        overlays < kMaxOverlays;
  const bool has_rival = !can_stay || double(spent) < kManySpent * double(ordinary);
  if (has_rival)
    options.bound_map = BoundMap(Strided::dense(bounds->data(), header.shape, 8), bounds);
  if (!can_stay) return;

  std::vector<EncodedPart> parts = parts_of(stream, overlays, workers);
  if (nests) {
    const Bytes bytes = stream_of(old, overlays, parts);
    bpk_stream base(bytes, int64_t(bytes.size()));
    unchanged = same_as(decoded_cells(base, workers));
  }
  const bool needs_overlay = std::count(unchanged.begin(), unchanged.end(), 0);
  options.revision = std::make_shared<Revision>(Revision{
      old.part_shape, overlays, std::move(parts), std::move(unchanged), needs_overlay, has_rival});
}

}  // namespace bpk
