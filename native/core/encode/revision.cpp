#include "encode/revision.hpp"

#include "decode/reads.hpp"
#include "encode/goal.hpp"
#include "encode/recognition.hpp"
#include "encode/spent_cells.hpp"
#include "encode/watermark.hpp"

namespace bpk {
namespace {

// Shares of the cells. With fewer spent ones they are patched, and with more the old parts
// stay.
constexpr double kFewSpent = 0.02, kManySpent = 0.5;
constexpr Budget kNoBudget{INT64_MAX / 2};

// In C order.
std::shared_ptr<void> decoded_cells(bpk_stream& stream, Workers& workers) {
  const Header& header = stream.header;
  auto cells = allocate(cell_count(header.shape) * item_size(header.dtype));
  const bpk_array out{
      sizeof out, header.dtype, int(header.shape.size()), header.shape.data(), cells.get(), nullptr,
      nullptr,    nullptr};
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
  header.overlays = overlays, header.overview_axes = 0;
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

// For the cells that are not `unchanged`. Returns whether a bound is left.
bool respect_origin(const Input& chunk, const uint8_t* unchanged, WriteOptions& options) {
  const Origin origin = options.watermark ? origin_of(chunk, options, unchanged) : Origin::kNested;
  // Where the type leaves no room for the watermark at any magnitude, the header can say so.
  options.nested = origin == Origin::kNested || !unit_at(std::numeric_limits<double>::min(),
                                                         options.header.type(), options.watermark);
  if (origin == Origin::kWatermarked) take_bound_away(options);
  return origin != Origin::kWatermarked;
}

}  // namespace

void plan_revision(std::optional<ByteSpan> previous, const Input& chunk, WriteOptions& options,
                   Workers& workers) {
  Header& header = options.header;
  options.watermark = watermark_unit(header.bound);
  const auto plan_afresh = [&] {
    respect_origin(chunk, nullptr, options);
    header.rewritable = options.nested || !previous;
  };
  if (!previous || !previous->size) return plan_afresh();
  bpk_stream stream(*previous, previous->size);
  const Header& old = stream.header;
  expect(old.dtype == header.dtype && old.shape == header.shape && !old.fill,
         "the chunk's previous stream holds an array of another shape or type");

  const int components = header.components();
  const int64_t count = cell_count(header.shape) * components;
  const auto compared_with = [&](bpk_stream& it) {
    return find_spent_cells(chunk.values, components, decoded_cells(it, workers).get(),
                            header.type(), kept_patterns(options.keep, header.type()));
  };
  auto [unchanged, spent_cells, spent, ordinary] = compared_with(stream);
  if (!spent) return plan_afresh();
  header.rewritable = false;
  if (!respect_origin(chunk, unchanged.data(), options)) return;
  if (double(spent) < kFewSpent * double(ordinary))
    return void(options.exact = std::make_shared<Bytes>(std::move(spent_cells)));

  // Each spent cell must come back as it is: on the old lattice if that nests, else from old parts
  // that stay, else in an exact level of a map. A nesting overlay is replaced, never built upon.
  const bool nests = old.rewritable && old.mode == header.mode && old.bound == header.bound;
  if (nests && !old.overlays) return void(header.rewritable = true);
  const int overlays = old.overlays - nests;
  const bool can_stay = !old.model && (nests || !old.rewritable || old.mode == BPK_LOSSLESS) &&
                        overlays < kMaxOverlays;
  const bool has_rival = !can_stay || double(spent) < kManySpent * double(ordinary);
  if (has_rival) {
    const auto bounds =
        std::make_shared<std::vector<double>>(size_t(count / components), header.bound);
    for (int64_t n = 0; n < count; ++n)
      if (spent_cells[size_t(n)]) (*bounds)[size_t(n / components)] = 0;
    options.bound_map = BoundMap(Strided::dense(bounds->data(), header.shape, 8), bounds);
  }
  if (!can_stay) return;

  std::vector<EncodedPart> parts = parts_of(stream, overlays, workers);
  if (nests) {
    const Bytes bytes = stream_of(old, overlays, parts);
    bpk_stream base(bytes, int64_t(bytes.size()));
    unchanged = compared_with(base).unchanged;
  }
  const bool needs_overlay = std::count(unchanged.begin(), unchanged.end(), 0);
  options.revision = std::make_shared<Revision>(Revision{
      old.part_shape, overlays, std::move(parts), std::move(unchanged), needs_overlay, has_rival});
}

}  // namespace bpk
