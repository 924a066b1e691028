#include "decode/marked_cells.hpp"

#include "decode/box_decoder.hpp"

namespace bpk {
namespace {

Values listed_apart(const CodedPart& overview) {
  Values values;
  for (const uint64_t it : overview.averaged.apart) values.push_back(overview.grid.to_double(it));
  return values;
}

}  // namespace

void MarkedCells::cover(const MarkedCells& overlay, int cell_bytes) {
  const CellType type{'u', cell_bytes};
  has_apart |= overlay.has_apart;
  for (int64_t n = 0, count = values.size(); n < count; ++n) {
    if (overlay.marks.data[n] == kTransparentMark) continue;
    marks.data[n] = overlay.marks.data[n];
    type.store(static_cast<char*>(values.data) + n * cell_bytes,
               type.load(static_cast<const char*>(overlay.values.data) + n * cell_bytes));
  }
}

void MarkedCells::share_marks(MarkedCells& other) {
  uint8_t* __restrict own = marks.data;
  uint8_t* __restrict others = other.marks.data;
  for (int64_t n = 0, count = marks.size(); n < count; ++n)
    if ((own[n] | others[n]) & kMissingMark) own[n] = others[n] = kMissingMark;
}

bool serves(const CodedPart& overview, const Values& missing) {
  const Values apart = listed_apart(overview);
  const double low = overview.grid.to_double(overview.averaged.lowest),
               high = overview.grid.to_double(overview.averaged.highest);
  return std::all_of(missing.begin(), missing.end(), [&](double value) {
    if (!is_among(apart, value)) return value < low || value > high;
    // A block that shows it may also hold one that is not missing.
    return std::all_of(apart.begin(), apart.end(), [&](double other) {
      return is_among(missing, other) || nearer_zero(value, other) == other;
    });
  });
}

MarkedDecoder::MarkedDecoder(bpk_stream& stream, const OpenPart& part, Region region,
                             const Values& missing, int threads, Budget budget)
    : stream_(stream),
      part_(part),
      region_(std::move(region)),
      type_(part.coded ? CellType(part.coded->grid) : stream.header.type()),
      threads_(threads),
      budget_(budget),
      is_overview_(stream.header.is_overview(part.number)),
      left_out_{missing, is_overview_
                             ? listed_apart(*part.coded)
                             : values_apart(stream.header, part.coded ? &*part.coded : nullptr)},
      by_class_(!is_overview_ && !left_out_.apart.empty() && part.coded && part.coded->patches),
      decodes_marks_((stream.header.fill && !is_overview_) || by_class_ ||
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
  return part_.coded
             ? coded_part_job(stream_, part_, Selections(share), threads_, budget_, by_class_)
             : stored_part_job(stream_, part_, Selections(share));
}

MarkedCells MarkedDecoder::run(const LoadedPayload& payload, bool is_small, Workers& workers,
                               const Progress& progress) const {
  const Header& header = stream_.header;
  const CodedPart* coded = part_.coded ? &*part_.coded : nullptr;
  const int64_t count = cell_count(region_.shape);
  MarkedCells cells{Array<void>::empty({1, 1, 1, count}, type_.size), {}, !left_out_.apart.empty()};
  if (decodes_marks_ || !coded || coded->special || cells.has_apart || !left_out_.missing.empty() ||
      is_time(header.dtype) || header.parts_per_tile() > 1)
    cells.marks = Array<uint8_t>::zeros({1, 1, 1, count});
  if (coded && coded->transparent()) {
    std::fill_n(cells.marks.data, count, kTransparentMark);
    std::memset(cells.values.data, 0, size_t(count * type_.size));
  }
  job_into(cells.values.data, cells.marks.data)->run(payload, is_small, workers, progress);
  if (cells.marks)
    left_out_.mark(type_, is_time(header.dtype) && !is_overview_, cells.values.data,
                   cells.marks.data, count, by_class_, workers);
  return cells;
}

}  // namespace bpk
