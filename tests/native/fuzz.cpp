// Fuzzes the C API with libFuzzer. An input's first bytes say what it is: a stream, a picture, a
// model's file, a model's program before it is deflated, or else an array and options to compress.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "boundpack.h"
#include "format/part.hpp"
#include "image/gpu_plan.hpp"
#include "kernels/kernels.hpp"
#include "program/model.hpp"

#define CHECK(condition) \
  ((condition) ? void() : (std::fputs(#condition "\n", stderr), std::abort()))

namespace {

using namespace bpk;

constexpr int64_t kMaxCells = 1 << 17;  // to decode, which keeps a run short
constexpr int64_t kMemoryLimit = 1 << 28;
constexpr std::string_view kModelMagic =
                               "\x89"
                               "BPM",
                           kProgramMagic = "PROG", kSeparator = "||||";

bpk_call limited(int threads = 1) {
  return {sizeof(bpk_call), threads, kMemoryLimit, nullptr, nullptr, {}};
}

// Mutations must reach what lies behind the checksums, so those are computed afresh.
int64_t mend_frame(Bytes& bytes, int64_t start, uint32_t seed) {
  const ByteSpan rest = ByteSpan(bytes).slice(start, int64_t(bytes.size()) - start);
  const int64_t size = rest.slice(0, frame_layout(rest).size).size;
  const uint32_t sum = checksum(rest.slice(0, size - 4), seed);
  std::memcpy(&bytes[size_t(start + size - 4)], &sum, 4);
  return size;
}

void mend_part(Bytes& bytes, const Header& header, int64_t number, int64_t start) {
  const int64_t size = mend_frame(bytes, start, uint32_t(number + 1)), end = start + size;
  Allowance allowance({kMemoryLimit}, size);
  const PayloadIndex index =
      Part::read(ByteSpan(bytes).slice(start, size), header, number, allowance).payload;
  if (header.position_of(number) == header.all_parts() - 1 && index.size() < 1 << 20)
    bytes.resize(size_t(end + index.size()));
  const size_t length = 4 * index.checksums.size();
  if (!length) return;
  uint8_t* sums = &bytes[size_t(end - 4) - length];
  sums -= std::memcmp(sums, index.checksums.data(), length) != 0;  // padding follows them
  for (size_t group = 0; group < index.checksums.size(); ++group) {
    const int64_t first = index.bounds[group];
    const uint32_t sum =
        checksum(ByteSpan(bytes).slice(end + first, index.bounds[group + 1] - first));
    std::memcpy(sums + 4 * group, &sum, 4);
  }
  mend_frame(bytes, start, uint32_t(number + 1));
}

void mend_stream(Bytes& bytes) try {
  const auto model = std::search(bytes.begin(), bytes.end(), kModelMagic.begin(), kModelMagic.end(),
                                 [](uint8_t a, char b) { return a == uint8_t(b); });
  if (model - bytes.begin() < 200 && model != bytes.end())
    mend_frame(bytes, model - bytes.begin() + 4, 0);
  const int64_t end = 4 + mend_frame(bytes, 4, 0);
  const Header header = Header::read(bytes);
  for (int64_t number = 0; number < std::min<int64_t>(header.all_parts(), 16); ++number) {
    int64_t start = capped_sum(end, header.directory_size());
    if (const int64_t position = header.position_of(number))
      std::memcpy(&start, ByteSpan(bytes).slice(end + 8 * (position - 1), 8).data, 8);
    mend_part(bytes, header, number, start);
  }
} catch (const Error&) {
  // The library is to find the same fault.
}

using Slices = std::vector<bpk_slice>;

constexpr double kMissing[] = {-9999, 0, 1};

struct Shrinking {
  int level;
  uint64_t axes;
  size_t missing_count;
};

// Each region's values and mask in turn, from one read; none if the stream is refused. Unless
// `whole`, the library must ask for its bytes. With `shrinking`, it is one region of an overview.
std::optional<Bytes> decode(const Bytes& bytes, bool whole, const std::vector<Slices>& regions,
                            int threads, std::optional<Shrinking> shrinking = {}) {
  bpk_call call = limited(threads);
  bpk_stream* stream = nullptr;
  uint64_t head = whole ? bytes.size() : 0;
  bpk_status status;
  Bytes given;
  do {
    given = ByteSpan(bytes.data(), int64_t(std::min<uint64_t>(head, bytes.size()))).copy();
    status = bpk_open(given.data(), given.size(), bytes.size(), &stream, &head, &call);
  } while (status == BPK_NEED_BYTES && given.size() < bytes.size());
  CHECK(status == BPK_OK);
  bpk_info info{};
  info.size = sizeof info, bpk_describe(stream, &info);
  if (shrinking) info.dtype = is_complex(info.dtype) ? BPK_COMPLEX128 : BPK_FLOAT64;
  std::vector<Shape> shapes(regions.size());
  std::vector<Bytes> results;
  std::vector<bpk_array> outs;
  Slices slices;
  for (const Slices& region : regions) {
    Shape& shape = shapes[outs.size()];
    if (regions.size() > 1) shape.push_back(1);
    for (const bpk_slice& it : region) shape.push_back(it.count), slices.push_back(it);
    const size_t cells = size_t(cell_count(shape));
    uint8_t* const values = results.emplace_back(cells * item_size(info.dtype) + 1).data();
    uint8_t* const mask = results.emplace_back(cells + 1).data();
    outs.push_back({sizeof(bpk_array), info.dtype, int(shape.size()), shape.data(), values, nullptr,
                    info.masked ? mask : nullptr, nullptr});
  }
  bpk_read* reading = nullptr;
  status = shrinking ? bpk_overview_begin(stream, shrinking->level, shrinking->axes, kMissing,
                                          shrinking->missing_count, slices.data(), outs.data(),
                                          &reading, &call)
           : outs.size() > 1 ? bpk_read_many_begin(stream, slices.data(), outs.data(), outs.size(),
                                                   &reading, &call)
                             : bpk_read_begin(stream, slices.data(), outs.data(), &reading, &call);
  Bytes fetched;
  for (bool more = status == BPK_OK; more; more = status == BPK_NEED_BYTES) {
    const bpk_range* wanted;
    size_t count = 0;
    status = bpk_read_step(reading, fetched.data(), fetched.size(), &wanted, &count, &call);
    Bytes next;
    for (size_t i = 0; status == BPK_NEED_BYTES && i < count; ++i) {
      CHECK(wanted[i].start <= bytes.size() && wanted[i].size <= bytes.size() - wanted[i].start);
      const auto first = bytes.begin() + ptrdiff_t(wanted[i].start);
      next.insert(next.end(), first, first + ptrdiff_t(wanted[i].size));
    }
    fetched = std::move(next);
  }
  bpk_read_end(reading), bpk_close(stream);
  CHECK(status != BPK_BAD_ARGUMENT && status != BPK_CANCELLED);
  Bytes joined;
  for (const Bytes& it : results)
    CHECK(!it.back()), joined.insert(joined.end(), it.begin(), it.end());
  if (status != BPK_OK) return {};
  return joined;
}

// Of the array's first blocks. The last of those must be the same if it is read alone.
void try_overview(const Bytes& bytes, const Shape& shape, int cell_bytes, uint32_t chance) {
  Shrinking shrinking{int(chance % 8 < 6 ? chance % 8 : 3), 0,
                      cell_bytes > 8 ? 0 : (chance >> 9) % 4};
  Slices slices(shape.size()), last(shape.size());
  int64_t room = kMaxCells, blocks = 1;
  for (size_t axis = shape.size(); axis--;) {
    const bool shrinks = shape[axis] && (chance >> 3 & 1 || chance >> (4 + axis % 24) & 1) &&
                         room >> shrinking.level;
    const int64_t side = int64_t(1) << (shrinks * shrinking.level);
    const int64_t count = std::min(ceil_div(shape[axis], side), room / side);
    shrinking.axes |= uint64_t(shrinks) << axis, blocks *= count;
    slices[axis] = {0, count, 1}, last[axis] = {count - 1, 1, 1};
    room /= std::max<int64_t>(std::min(count * side, shape[axis]), 1);
  }
  const auto all = decode(bytes, true, {slices}, 1, shrinking);
  CHECK(decode(bytes, false, {slices}, 1 + !(chance >> 20 & 7), shrinking) == all);
  if (!all || !blocks) return;
  const auto alone = decode(bytes, true, {last}, 1, shrinking);
  CHECK(alone && !std::memcmp(alone->data(), &(*all)[size_t((blocks - 1) * cell_bytes)],
                              size_t(cell_bytes)));
}

void try_stream(Bytes bytes) {
  mend_stream(bytes);
  bpk_call call = limited();
  bpk_stream* stream = nullptr;
  if (bpk_open(bytes.data(), bytes.size(), bytes.size(), &stream, nullptr, &call)) return;
  bpk_info info{};
  info.size = sizeof info, bpk_describe(stream, &info);
  const Shape shape(info.shape, info.shape + info.rank);
  bpk_close(stream);
  uint32_t chance = checksum(bytes);
  const auto below = [&](int64_t limit) {
    return (chance = chance * 1664525 + 1013904223) / 256 % limit;
  };
  if (!below(3)) return try_overview(bytes, shape, 8 << is_complex(info.dtype), chance >> 4);
  std::vector<Slices> regions(size_t(below(3) ? 1 : 2 + below(4)));
  for (Slices& slices : regions) {
    const bool all = cell_count(shape) <= kMaxCells && !below(int64_t(1 + regions.size()));
    int64_t room = 64;  // cells of a region, each of which may lie in a part of its own
    for (int64_t length : shape) {
      if (all || !length) {
        slices.push_back({0, length, 1});
        continue;
      }
      const int64_t start = below(length), step = (1 + below(3)) * (below(4) ? 1 : -1);
      const int64_t most = step > 0 ? ceil_div(length - start, step) : start / -step + 1;
      slices.push_back({start, 1 + below(std::min({most, room, int64_t(8)})), step});
      room /= slices.back().count;
    }
  }
  use_instruction_set(InstructionSet::kPortable);
  const auto portable = decode(bytes, true, regions, 1);
  const InstructionSet wider = below(2) ? InstructionSet::kAvx2 : InstructionSet::kSse4;
  if (is_available(wider)) use_instruction_set(wider);
  CHECK(decode(bytes, false, regions, 1 + !below(8)) == portable);
  if (!portable || regions.size() == 1) return;
  Bytes apart;
  for (const Slices& slices : regions) {
    const auto its = decode(bytes, true, {slices}, 1);
    if (!its) return;  // it may have taken other gaps
    apart.insert(apart.end(), its->begin(), its->end());
  }
  CHECK(apart == *portable);
}

// With a gap after each row, which must stay as it is; none if the picture is refused.
std::optional<Bytes> decode_picture(const Bytes& file, const bpk_image_info& info, int threads) {
  const int channels = 3 + file.back() % 2, pitch = channels * info.width + 1;
  Bytes pixels(size_t(pitch * info.height), 77);
  const bpk_pixels out{sizeof out, info.width, info.height, channels, pixels.data(), pitch};
  bpk_call call = limited(threads);
  const bpk_status status = bpk_image_decode(file.data(), file.size(), &out, &call);
  // The alpha may fail in any way that an array does.
  CHECK(status == BPK_OK || status == BPK_CORRUPT ||
        (info.alpha_size && status != BPK_BAD_ARGUMENT));
  for (int row = 1; row <= info.height; ++row) CHECK(pixels[size_t(row * pitch - 1)] == 77);
  if (status != BPK_OK) return {};
  const int x = file.back() % info.width, y = file.end()[-2] % info.height;
  const int width = (info.width - x + 1) / 2, height = (info.height - y + 1) / 2,
            row = channels * width;
  Bytes some(size_t(row * height));
  const bpk_pixels crop{sizeof crop, width, height, channels, some.data(), 0};
  CHECK(bpk_image_decode_crop(file.data(), file.size(), x, y, &crop, &call) == BPK_OK);
  for (int n = 0; n < height; ++n)
    CHECK(!std::memcmp(&some[size_t(n * row)], &pixels[size_t((y + n) * pitch + x * channels)],
                       size_t(row)));
  return pixels;
}

void try_picture(Bytes file) {
  try {
    mend_frame(file, 4, 0);
  } catch (const Error&) {
    // The library is to find the same fault.
  }
  bpk_image_info info{};
  info.size = sizeof info;
  if (const bpk_status status = bpk_image_describe(file.data(), file.size(), &info, nullptr))
    return CHECK(status == BPK_CORRUPT || status == BPK_UNSUPPORTED);
  Bytes profile(64);
  size_t room = profile.size();
  const bpk_status status =
      bpk_image_profile(file.data(), file.size(), profile.data(), &room, nullptr);
  CHECK(status == BPK_CORRUPT || status == (room > profile.size() ? BPK_LIMIT : BPK_OK));
  const image::Stream stream(file);
  if (const image::GpuPlan plan(stream, stream.whole(), {kMemoryLimit, kMemoryLimit, 1 << 16});
      plan.fits()) {
    CHECK(!plan.launches(plan.batches() - 1, {{}}).empty());
    try {
      Workers workers;
      CHECK(!plan.words({kMemoryLimit}, workers).back());
    } catch (const Error&) {
      CHECK(stream.alpha_bytes || stream.palette_bytes);
    }
  }
  if (int64_t(info.width) * info.height > kMaxCells) return;
  use_instruction_set(InstructionSet::kPortable);
  const auto portable = decode_picture(file, info, 1);
  if (is_available(InstructionSet::kAvx2)) use_instruction_set(InstructionSet::kAvx2);
  CHECK(decode_picture(file, info, 1 + (file.back() < 32)) == portable);
}

void try_model(Bytes file) try {
  mend_frame(file, 4, 0);
  const auto program = Model(file).load(0, {});
  std::vector<int32_t> inputs(program_words::kResidual + 1), outputs(program->outputs.size());
  inputs[program_words::kSlot] = 1 + checksum(file) % 32767;
  program->run_lanes(inputs.data(), 1, outputs.data());
} catch (const Error& error) {
  CHECK(error.status != BPK_BAD_ARGUMENT);
}

// DEFLATE can hold it as it is.
void try_program(std::string_view text) {
  const std::string_view plain = text.substr(0, std::min<size_t>(text.find(kSeparator), 65535));
  const std::string_view parameters =
      text.substr(std::min(plain.size() + kSeparator.size(), text.size()));
  Writer body;
  body.uint(1), body.uint(plain.size() + 5);
  body.fixed(1, 1), body.fixed(plain.size(), 2), body.fixed(~plain.size(), 2);
  for (std::string_view it : {plain, parameters}) body.bytes({it.data(), int64_t(it.size())});
  Bytes file = body.frame(0);
  file.insert(file.begin(), kModelMagic.begin(), kModelMagic.end());
  try_model(file);
}

// Of a cell that has changed from `a` to `b`.
void check_error(const bpk_options& options, double bound, CellType type, uint64_t a, uint64_t b) {
  CHECK(options.mode != BPK_LOSSLESS && type.is_finite(a));
  const double x = type.to_double(a), y = type.to_double(b);
  const uint64_t steps =
      std::max(type.order(a), type.order(b)) - std::min(type.order(a), type.order(b));
  const double error = type.is_float() ? std::abs(x - y) : double(steps);
  if (options.mode == BPK_ABS_ERROR) CHECK(error <= bound);
  if (options.mode == BPK_POINTWISE_ERROR)
    CHECK(error <= std::max(options.floor, bound * std::abs(x) * (1 + 0x1p-50)));
  if (options.threshold_count) {
    const double threshold = *options.thresholds;
    CHECK((x < threshold) == (y < threshold) && (x > threshold) == (y > threshold));
  }
}

// Sixteen bytes choose the options, and the rest are the cells, repeated as far as needed.
void try_array(const uint8_t* data, size_t size) {
  if (size <= 16) return;
  const bpk_dtype dtype = bpk_dtype(data[0] % (BPK_TIMEDELTA64 + 1));
  const CellType type = CellType::of(dtype);
  const Shape lengths{1 + data[1] % 5, 1 + data[2] % 24, data[3] % 80};
  const Shape shape(lengths.begin() + data[4] % 4, lengths.end());
  const size_t cells = size_t(cell_count(shape)), pitch = size_t(item_size(dtype));
  Bytes values(cells * pitch + 1), decoded(values.size()), mask(cells + 1),
      decoded_mask(mask.size());
  for (size_t at = 0; at + 1 < values.size(); ++at) values[at] = data[16 + at % (size - 16)];
  for (size_t cell = 0; cell < cells; ++cell)
    mask[cell] = data[5] & 1 && values[cell * pitch] % 5 == 0;
  const uint64_t fill[2] = {data[6], data[6]};
  const double keep = int8_t(data[7]), threshold = int8_t(data[14]) / 2.0;
  bpk_options options{};
  options.size = sizeof options, options.mode = bpk_mode(data[8] % 7),
  options.effort = bpk_effort(data[9] % 16 ? data[9] % 2 : 2);
  options.bound = options.mode == BPK_MAX_BYTES
                      ? 16 * data[10]
                      : std::ldexp(data[10], int8_t(data[11]) * (data[5] & 2 ? 8 : 1) - 8);
  options.rewritable = data[5] & 4, options.keep = &keep, options.keep_count = data[5] >> 3 & 1;
  options.fill = data[5] & 1 ? fill : nullptr,
  options.part_size = data[5] & 16 ? 64 + 16 * data[12] : 0;
  options.thresholds = &threshold, options.threshold_count = data[13] & 1 && !is_complex(dtype);
  if (options.mode == BPK_POINTWISE_ERROR && data[13] & 2) options.floor = data[15] / 16.0;
  if (depends_on_range(options.mode)) options.per_axes = data[15] % (1u << shape.size());
  const int64_t lengths_read[] = {1 + data[12] % 3, 1 + data[15] % 32, 1 + data[14]};
  if (data[13] & 16) options.read_shape = lengths_read;
  options.overviews = data[5] >> 5 & 1;
  if (data[13] >> 5 == 1) options.block_shape = lengths_read;

  std::vector<double> bounds(cells + 1, options.bound);
  const bpk_array map{sizeof map,    BPK_FLOAT64, int(shape.size()), shape.data(),
                      bounds.data(), nullptr,     nullptr,           nullptr};
  if (options.mode == BPK_ABS_ERROR && data[13] & 4 && !options.rewritable &&
      std::isfinite(options.bound)) {
    for (size_t cell = 0; cell < cells; ++cell)
      bounds[cell] *= double(cell / (1 + 4 * data[15]) % 3) / 2;
    options.bound_map = &map, options.bound = 0;
  }
  bpk_chunk chunk{};
  chunk.size = sizeof chunk, chunk.passes_previous = true;
  if (options.rewritable && !options.fill && data[13] & 8) options.chunk = &chunk;

  const auto array = [&](Bytes& cells_at, Bytes& mask_at) {
    return bpk_array{sizeof(bpk_array),
                     dtype,
                     int(shape.size()),
                     shape.data(),
                     cells_at.data(),
                     nullptr,
                     options.fill ? mask_at.data() : nullptr,
                     nullptr};
  };
  Bytes written = values, previous;
  const bpk_array in = array(written, mask), out = array(decoded, decoded_mask);
  for (size_t round = 0; round < (options.chunk ? 3 : 1); ++round) {
    Bytes stream(bpk_compress_bound(&in, &options));
    size_t used = stream.size();
    bpk_call call = limited();
    const bpk_status status = bpk_compress(&in, &options, stream.data(), &used, &call);
    if (status == BPK_BAD_ARGUMENT && (stream.empty() || options.mode == BPK_MAX_BYTES)) return;
    if (status != BPK_OK) std::fprintf(stderr, "%s\n", call.message);
    CHECK(status == BPK_OK && (options.mode != BPK_MAX_BYTES || double(used) <= options.bound));
    CHECK(bpk_decompress(stream.data(), used, &out, &call) == BPK_OK && mask == decoded_mask);
    for (size_t at = 0; at + 1 < values.size(); at += size_t(type.size))
      if (const uint64_t a = type.load(&values[at]), b = type.load(&decoded[at]);
          !mask[at / pitch] && a != b)
        check_error(options, bounds[at / pitch], type, a, b);
    if (options.overviews)
      try_overview(ByteSpan(stream.data(), int64_t(used)).copy(), shape, 8 << is_complex(dtype),
                   data[6] + 256u * data[7]);
    // A chunk is written again with its decoded values, but for a stretch of the first ones.
    std::copy(decoded.begin(), decoded.end(), written.begin());
    std::copy_n(values.begin(), cells * data[15 - round] / 256 * pitch, written.begin());
    previous = ByteSpan(stream.data(), int64_t(used)).copy();
    chunk.previous = previous.data(), chunk.previous_size = previous.size();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size), magic = text.substr(0, 4);
  if (size >= 4 && std::equal(kMagic, kMagic + 4, data))
    try_stream({data, data + size});
  else if (size >= 4 && std::equal(image::kImageMagic, image::kImageMagic + 4, data))
    try_picture({data, data + size});
  else if (magic == kModelMagic)
    try_model({data, data + size});
  else if (magic == kProgramMagic)
    try_program(text.substr(4));
  else
    try_array(data, size);
  return 0;
}
