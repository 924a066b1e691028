#include "decode/marked_cells.hpp"

#include "decode/box_decoder.hpp"
#include "decode/missing.hpp"

namespace bpk {

void MarkedCells::cover(const MarkedCells& overlay, int cell_bytes) {
  const CellType type{'u', cell_bytes};
  for (int64_t n = 0, count = values.size(); n < count; ++n) {
    if (overlay.marks.data[n] == kTransparentMark) continue;
    marks.data[n] = overlay.marks.data[n];
    type.store(static_cast<char*>(values.data) + n * cell_bytes,
               type.load(static_cast<const char*>(overlay.values.data) + n * cell_bytes));
  }
}

void MarkedCells::share_marks(MarkedCells& other) {
  uint8_t* __restrict own = marks.data;
  const uint8_t* __restrict others = other.marks.data;
  for (int64_t n = 0, count = marks.size(); n < count; ++n) own[n] |= others[n];
  other.marks = marks;
}

MarkedDecoder::MarkedDecoder(bpk_stream& stream, const OpenPart& part, Region region, int threads,
                             Budget budget)
    : stream_(stream),
      part_(part),
      region_(std::move(region)),
      type_(part.coded ? CellType(part.coded->grid) : stream.header.type()),
      threads_(threads),
      budget_(budget),
      decodes_marks_((stream.header.fill && !stream.header.is_overview(part.number)) ||
                     (part.coded && part.coded->transparent())) {
  // The memory is taken only once the budget has allowed it.
  alignas(8) static uint8_t anywhere;
  plan_ = job_into(&anywhere, &anywhere);
}

std::unique_ptr<PartJob> MarkedDecoder::job_into(void* values, uint8_t* marks) const {
  Selection share{{}, static_cast<char*>(values), decodes_marks_ ? marks : nullptr};
  const Shape strides = dense_strides(region_.shape);
  for (size_t axis = 0; axis < strides.size(); ++axis)
    share.sides.push_back({region_.start[axis], 1, region_.shape[axis], strides[axis] * type_.size,
                           decodes_marks_ ? strides[axis] : 0});
  return part_.coded ? coded_part_job(stream_, part_, Selections(share), threads_, budget_)
                     : stored_part_job(stream_, part_, Selections(share));
}

MarkedCells MarkedDecoder::run(const LoadedPayload& payload, bool is_small, Workers& workers,
                               const Progress& progress) const {
  const Header& header = stream_.header;
  const CodedPart* coded = part_.coded ? &*part_.coded : nullptr;
  Patterns offsets;
  const bool is_overview = header.is_overview(part_.number);  // whose missing blocks are NaN
  if (coded && !is_overview && fills_need_offsets(*coded)) {
    BlockSelection only_offsets(*coded);
    only_offsets.add_point_offsets();
    offsets = LoadedPart(part_, payload, stream_.models, &only_offsets).point_offsets();
  }
  const Patterns fills = is_overview ? Patterns() : fill_values(header, coded, offsets);

  const int64_t count = cell_count(region_.shape);
  MarkedCells cells{Array<void>::empty({1, 1, 1, count}, type_.size), {}};
  if (decodes_marks_ || !coded || coded->special || !fills.empty() || header.parts_per_tile() > 1)
    cells.marks = Array<uint8_t>::zeros({1, 1, 1, count});
  if (coded && coded->transparent()) {
    std::fill_n(cells.marks.data, count, kTransparentMark);
    std::memset(cells.values.data, 0, size_t(count * type_.size));
  }
  job_into(cells.values.data, cells.marks.data)->run(payload, is_small, workers, progress);
  if (cells.marks) mark_missing(type_, cells.values.data, fills, cells.marks.data, count, workers);
  return cells;
}

}  // namespace bpk
