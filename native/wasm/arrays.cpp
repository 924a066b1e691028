// Array streams, for js/src/array.ts.
#include "exports.hpp"

namespace bpk::wasm {
namespace {

bpk_info info_of(const bpk_stream* stream) {
  bpk_info info{};
  info.size = sizeof info;
  return bpk_describe(stream, &info), info;
}

// From a start, a count and a step for each axis.
struct Output {
  Output(const bpk_info& info, const double* numbers, bpk_dtype dtype, void* data, uint8_t* mask) {
    for (int axis = 0; axis < info.rank; ++axis, numbers += 3) {
      slices[axis] = {int64_t(numbers[0]), int64_t(numbers[1]), int64_t(numbers[2])};
      shape[axis] = slices[axis].count;
    }
    array = {sizeof array, dtype, info.rank, shape, data, nullptr, mask, nullptr};
  }

  bpk_slice slices[BPK_MAX_RANK];
  int64_t shape[BPK_MAX_RANK];
  bpk_array array;
};

}  // namespace

// Gives the stream and its header, or with BPK_NEED_BYTES how many. A negative total is unknown.
EXPORT(openStream) int open_stream(const void* head, size_t size, double total) {
  bpk_stream* stream;
  uint64_t needed = 0;
  const bpk_status status = bpk_open(head, size, total < 0 ? BPK_UNKNOWN_SIZE : uint64_t(total),
                                     &stream, &needed, call());
  results() = {double(needed)};
  if (status != BPK_OK) return status;
  const bpk_info it = info_of(stream);
  results() = {address_of(stream),
               double(it.dtype),
               double(it.time_unit.base),
               double(it.time_unit.count),
               double(it.masked),
               double(it.mode),
               it.bound,
               it.resolved,
               it.floor,
               double(it.big_endian),
               double(it.overview_parts),
               address_of(it.note),
               double(it.note_size)};
  results().insert(results().end(), it.shape, it.shape + it.rank);
  results().insert(results().end(), it.part_shape, it.part_shape + it.rank);
  return status;
}

EXPORT(addModel) int add_model(bpk_stream* stream, const void* model, size_t size) {
  return bpk_add_model(stream, model, size, call());
}

EXPORT(closeStream) void close_stream(bpk_stream* stream) { bpk_close(stream); }

// Gives the read.
EXPORT(beginRead)
int begin_read(bpk_stream* stream, const double* slices, void* data, uint8_t* mask) {
  const bpk_info info = info_of(stream);
  const Output out(info, slices, info.dtype, data, mask);
  bpk_read* read;
  const bpk_status status = bpk_read_begin(stream, out.slices, &out.array, &read, call());
  return results() = {address_of(read)}, status;
}

// Of doubles. The axes' bits come in two halves.
EXPORT(beginOverview)
int begin_overview(bpk_stream* stream, int level, uint32_t low_axes, uint32_t high_axes,
                   const double* missing, size_t missing_bytes, const double* slices, void* data) {
  const bpk_info info = info_of(stream);
  const bool is_complex = info.dtype == BPK_COMPLEX64 || info.dtype == BPK_COMPLEX128;
  const Output out(info, slices, is_complex ? BPK_COMPLEX128 : BPK_FLOAT64, data, nullptr);
  bpk_read* read;
  const bpk_status status =
      bpk_overview_begin(stream, level, uint64_t(high_axes) << 32 | low_axes, missing,
                         missing_bytes / sizeof *missing, out.slices, &out.array, &read, call());
  return results() = {address_of(read)}, status;
}

// Gives the start and the size of each range that it wants.
EXPORT(stepRead) int step_read(bpk_read* read, const void* fetched, size_t size) {
  const bpk_range* wanted = nullptr;
  size_t count = 0;
  const bpk_status status = bpk_read_step(read, fetched, size, &wanted, &count, call());
  results().clear();
  for (size_t n = 0; n < count; ++n)
    results().insert(results().end(), {double(wanted[n].start), double(wanted[n].size)});
  return status;
}

EXPORT(endRead) void end_read(bpk_read* read) { bpk_read_end(read); }

}  // namespace bpk::wasm
