// The functions of boundpack.h.
#include "api/call.hpp"
#include "api/write_arguments.hpp"
#include "encode/part_encoder.hpp"
#include "encode/stream_writer.hpp"

using namespace bpk;

struct bpk_write {
  StreamWriter writer;
  double reached = 0;  // of the progress, which must not fall back with a new step or pass
  bool failed = false;
};

namespace {

// Beyond what the guarantees allow, since a header can have 64 axes.
constexpr int64_t kHeaderRoom = 1024;

struct StepProgress {
  const bpk_call* call;
  double& reached;

  static int report(void* user, double fraction) {
    const auto [call, reached] = *static_cast<StepProgress*>(user);
    return call->progress(call->user, reached = std::max(reached, fraction));
  }
};

}  // namespace

size_t bpk_compress_bound(const bpk_array* array, const bpk_options* options) {
  size_t bound = 0;
  guarded(nullptr, [&](Call&) {
    const Header header = checked_header(array, options);
    bound =
        addressable(capped_sum(allowed_size(header, options && options->overviews), kHeaderRoom));
  });
  return bound;
}

bpk_status bpk_compress(const bpk_array* array, const bpk_options* options, void* to, size_t* size,
                        bpk_call* given) {
  return guarded(given, [&](Call& call) {
    require(size && (to || !*size), "the room for the stream is NULL");
    StreamWriter writer = writer_for(array, options, true, call.workers);
    const uint64_t room = *size;
    bpk_write_request next;
    // A pass that overruns the room may yet be replaced by a smaller one.
    while ((next = writer.step({}, call.workers, call.progress)).action == BPK_WRITE_HAS_BYTES)
      if (next.offset + next.byte_count <= room)
        std::memcpy(static_cast<uint8_t*>(to) + next.offset, next.bytes, next.byte_count);
    *size = addressable(int64_t(next.offset));
    if (next.offset > room)
      fail(BPK_LIMIT, "the stream takes " + with_commas(next.offset) +
                          " bytes, but there is room for " + with_commas(room));
  });
}

bpk_status bpk_write_begin(const bpk_array* array, const bpk_options* options, bpk_write** write,
                           bpk_call* given) {
  if (write) *write = nullptr;
  return guarded(given, [&](Call& call) {
    require(write, "the place for the bpk_write is NULL");
    *write = new bpk_write{writer_for(array, options, false, call.workers)};
  });
}

bpk_status bpk_write_step(bpk_write* write, const bpk_array* part, bpk_write_request* next,
                          bpk_call* given) {
  return guarded(given, [&](Call& call) {
    require(write && next, "the bpk_write or its request is NULL");
    require(!write->failed, "an earlier step has failed");
    write->failed = true;
    StreamWriter& writer = write->writer;
    Input input;
    if (writer.wanted()) input = checked_input(part, writer.header(), writer.wanted()->shape);
    StepProgress progress{given, write->reached};
    Reporter reporter(given && given->progress ? StepProgress::report : nullptr, &progress);
    *next = writer.step(input, call.workers, Progress(reporter));
    write->failed = false;
  });
}

void bpk_write_end(bpk_write* write) { delete write; }

bpk_status bpk_measure(const bpk_array* piece, const bpk_options* given_options,
                       bpk_extent** extent, bpk_call* given) {
  return guarded(given, [&](Call& call) {
    require(extent, "the place for the bpk_extent is NULL");
    const WriteOptions options = checked_options(piece, given_options);
    require(!is_complex(options.header.dtype), "measure the real and imaginary parts apart");
    const Shape& shape = options.header.shape;
    const Input input = checked_input(piece, options.header, shape);
    Extent joined = *extent ? (*extent)->extent : Extent();
    if (cell_count(shape))
      joined = joined.joined(measure_part(options, 0, input, as_rows(shape), call.workers));
    if (!*extent) *extent = new bpk_extent;
    (*extent)->extent = std::move(joined);
  });
}

bpk_status bpk_resolve_bound(const bpk_extent* extent, bpk_mode mode, double bound,
                             double* resolved, bpk_call* given) {
  return guarded(given, [&](Call&) {
    require(extent && resolved, "the bpk_extent or the place for the result is NULL");
    require(depends_on_range(mode), "only range_error and psnr depend on the range");
    check_bound(mode, bound);
    *resolved = extent->extent.resolve(mode, bound);
  });
}

void bpk_extent_free(bpk_extent* extent) { delete extent; }
