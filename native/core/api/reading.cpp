// The functions of boundpack.h.
#include "api/call.hpp"
#include "decode/overview_read.hpp"
#include "decode/reads.hpp"

using namespace bpk;

namespace {

constexpr int64_t kUsualHeadBytes = 512;

ByteSpan given_bytes(const void* bytes, size_t size) {
  require(bytes || !size, "the bytes are NULL");
  require(uint64_t(size) < uint64_t(kNoEnd), "the size is impossibly large");
  return {bytes, int64_t(size)};
}

// How many of the stream's first bytes it takes to go on.
int64_t head_size(ByteSpan head, int64_t total, const Call& call) {
  if (head.size < std::min<int64_t>(Header::kHeadBytes, total))
    return std::min(kUsualHeadBytes, total);
  const int64_t size = Header::size_of(head);
  expect(size <= total, "the header is damaged or cut short");
  Budget{call.max_work_bytes}.hold_part_to(2 * size);  // for the copies of its model and its note
  return size;
}

}  // namespace

bpk_status bpk_decompress(const void* from, size_t size, const bpk_array* out, bpk_call* given) {
  return guarded(given, [&](Call& call) {
    require(out, "the output is NULL");
    const ByteSpan bytes = given_bytes(from, size);
    head_size(bytes, bytes.size, call);
    bpk_stream stream(bytes, bytes.size);
    region_read(stream, Selection::of(stream.header, nullptr, *out))
        ->step({}, {call.max_work_bytes}, call.workers, call.progress);
  });
}

bpk_status bpk_open(const void* bytes, size_t size, uint64_t total, bpk_stream** stream,
                    uint64_t* head_needed, bpk_call* given) {
  if (stream) *stream = nullptr;
  return guarded(given, [&](Call& call) {
    require(stream, "there is no place for the stream");
    const ByteSpan head = given_bytes(bytes, size);
    require(total == BPK_UNKNOWN_SIZE || total < uint64_t(kNoEnd), "the size is impossibly large");
    require(size <= total, "there are more bytes than the stream's total");
    const int64_t end = total == BPK_UNKNOWN_SIZE ? kNoEnd : int64_t(total);
    if (const int64_t needed = head_size(head, end, call); needed > head.size) {
      if (head_needed) *head_needed = uint64_t(needed);
      return BPK_NEED_BYTES;
    }
    *stream = new bpk_stream(head, end);
    return BPK_OK;
  });
}

bpk_status bpk_describe(const bpk_stream* stream, bpk_info* info) {
  if (!stream || !info || info->size < sizeof *info) return BPK_BAD_ARGUMENT;
  const Header& header = stream->header;
  info->dtype = header.dtype, info->rank = int(header.shape.size());
  info->shape = header.shape.data(), info->part_shape = header.part_shape.data();
  info->parts = stream->parts, info->big_endian = header.big_endian;
  info->masked = bool(header.fill), info->fill = header.fill.value_or(0);
  info->mode = header.mode, info->bound = header.bound, info->resolved = header.resolved;
  info->rewritable = header.rewritable, info->header_size = uint64_t(stream->header_end);
  info->model = header.model ? "" : nullptr;  // an empty file may have no address
  if (header.model && !header.model->empty()) info->model = header.model->data();
  info->model_size = header.model ? header.model->size() : 0;
  info->note = header.note.data(), info->note_size = header.note.size();
  info->parts_parsed = stream->parts_parsed, info->bytes_used = stream->bytes_used;
  info->cell_bytes = item_size(header.dtype);
  info->version = header.version, info->imaginary_fill = header.imaginary_fill;
  info->floor = header.floor, info->time_unit = header.time_unit, info->overlays = header.overlays;
  info->overview_axes = header.overview_axes, info->overview_parts = header.overview_parts();
  return BPK_OK;
}

bpk_status bpk_add_model(bpk_stream* stream, const void* model, size_t size, bpk_call* given) {
  return guarded(given, [&](Call&) {
    require(stream, "the stream is NULL");
    stream->models.add(given_bytes(model, size));
  });
}

void bpk_close(bpk_stream* stream) { delete stream; }

bpk_status bpk_read_begin(bpk_stream* stream, const bpk_slice* slices, const bpk_array* out,
                          bpk_read** read, bpk_call* given) {
  if (read) *read = nullptr;
  return guarded(given, [&](Call&) {
    require(stream && out && read, "the stream, the output or the place for the read is NULL");
    *read = region_read(*stream, Selection::of(stream->header, slices, *out)).release();
  });
}

bpk_status bpk_read_many_begin(bpk_stream* stream, const bpk_slice* slices,
                               const bpk_array* batches, size_t batch_count, bpk_read** read,
                               bpk_call* given) {
  if (read) *read = nullptr;
  return guarded(given, [&](Call& call) {
    require(stream && read, "the stream or the place for the read is NULL");
    const Budget budget{call.max_work_bytes};
    Selections selections = Selections::of(stream->header, slices, batches, batch_count, budget);
    *read = many_read(*stream, std::move(selections), budget).release();
  });
}

bpk_status bpk_overview_begin(bpk_stream* stream, int level, uint64_t axes, const double* missing,
                              size_t missing_count, const bpk_slice* slices, const bpk_array* out,
                              bpk_read** read, bpk_call* given) {
  if (read) *read = nullptr;
  return guarded(given, [&](Call&) {
    require(stream && out && read, "the stream, the output or the place for the read is NULL");
    require(missing || !missing_count, "missing is NULL, but missing_count is not 0");
    require(missing_count <= BPK_MAX_KEPT, "missing takes at most 64 values");
    *read = overview_read(*stream, {stream->header, level, axes, slices, *out},
                          Values(missing, missing + missing_count))
                .release();
  });
}

bpk_status bpk_inspect_begin(bpk_stream* stream, int64_t first, int64_t count, bpk_part* parts,
                             int verify, bpk_read** read, bpk_call* given) {
  if (read) *read = nullptr;
  return guarded(given, [&](Call&) {
    require(stream && read, "the stream or the place for the read is NULL");
    *read = inspection(*stream, first, count, parts, verify).release();
  });
}

bpk_status bpk_read_step(bpk_read* read, const void* fetched, size_t size, const bpk_range** wanted,
                         size_t* count, bpk_call* given) {
  return guarded(given, [&](Call& call) {
    require(read && wanted && count, "the read or the place for its ranges is NULL");
    *wanted = nullptr, *count = 0;
    const std::vector<bpk_range>& ranges =
        read->step(given_bytes(fetched, size), {call.max_work_bytes}, call.workers, call.progress);
    *wanted = ranges.data(), *count = ranges.size();
    return ranges.empty() ? BPK_OK : BPK_NEED_BYTES;
  });
}

void bpk_read_end(bpk_read* read) { delete read; }
