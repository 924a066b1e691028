#include "filter.hpp"

#include <cstdio>
#include <cstring>
#include <memory>

#include "api/call.hpp"
#include "base/cell_type.hpp"
#include "boundpack.h"

namespace bpk::hdf5 {
namespace {

constexpr unsigned kDecoding = 0x100;
constexpr int64_t kLargeChunk = 1 << 25;  // bytes; smaller ones get one thread

// Memory that HDF5 can take over.
class Buffer {
 public:
  Buffer(const Library& library, size_t size)
      : data(library.allocate(size)), size(size), library_(library) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { library_.release(data); }

  size_t exchange(void** buffer, size_t* capacity) {
    std::swap(data, *buffer);
    return *capacity = size;
  }

  void* data;
  size_t size;

 private:
  const Library& library_;
};

struct Parameters {
  Settings settings;
  Chunks chunks;
  bool has_more;

  static Parameters read(const Words& words) {
    Settings settings = Settings::read(words);
    const size_t first = std::min(settings.words().size(), words.size());
    Chunks chunks = Chunks::read({words.begin() + first, words.end()});
    const bool has_more = first + chunks.words().size() < words.size();
    return {std::move(settings), std::move(chunks), has_more};
  }

  int cell_bytes() const { return CellType::of(chunks.dtype).size; }
  size_t bytes() const {
    return addressable(capped_product(cell_count(chunks.shape), cell_bytes()));
  }
  bpk_call call() const {
    return {sizeof(bpk_call), int64_t(bytes()) < kLargeChunk, 0, nullptr, nullptr, {}};
  }
  bpk_array array(void* data) const {
    return {sizeof(bpk_array),
            chunks.dtype,
            int(chunks.shape.size()),
            chunks.shape.data(),
            data,
            nullptr,
            nullptr,
            nullptr};
  }

  // From the file's byte order to the host's, or back.
  void reorder(void* cells, size_t size) const {
    auto* const bytes = static_cast<uint8_t*>(cells);
    for (size_t at = 0, step = cell_bytes(); chunks.big_endian && at < size; at += step)
      std::reverse(bytes + at, bytes + at + step);
  }
};

void check(bpk_status status, const bpk_call& call) {
  if (status != BPK_OK) fail(status, call.message);
}

size_t decode(const Library& library, const Parameters& it, size_t size, size_t* capacity,
              void** buffer) {
  bpk_call call = it.call();
  bpk_stream* opened = nullptr;
  check(bpk_open(*buffer, size, size, &opened, nullptr, &call), call);
  const std::unique_ptr<bpk_stream, void (*)(bpk_stream*)> stream(opened, bpk_close);
  bpk_info info{};
  info.size = sizeof info;
  check(bpk_describe(opened, &info), call);
  expect(info.dtype == it.chunks.dtype && !info.masked &&
             Shape(info.shape, info.shape + info.rank) == it.chunks.shape,
         "a chunk holds an array of another shape or type");
  Buffer cells(library, it.bytes());
  const bpk_array out = it.array(cells.data);
  check(bpk_decompress(*buffer, size, &out, &call), call);
  it.reorder(cells.data, cells.size);
  return cells.exchange(buffer, capacity);
}

size_t encode(const Library& library, const Parameters& it, size_t* capacity, void** buffer) {
  const Settings& settings = it.settings;
  // If this fails, HDF5 may store the chunk as it is, so it must stay in the file's order.
  Bytes reordered = it.chunks.big_endian ? ByteSpan(*buffer, int64_t(it.bytes())).copy() : Bytes();
  it.reorder(reordered.data(), reordered.size());
  const bpk_array array = it.array(reordered.empty() ? *buffer : reordered.data());
  alignas(8) auto fill = it.chunks.fill.value_or(std::array<uint8_t, 8>{});
  it.reorder(fill.data(), it.cell_bytes());
  const bool limited = settings.valid_range != Settings().valid_range;
  const bpk_chunk chunk{sizeof chunk,
                        it.chunks.fill ? fill.data() : nullptr,
                        limited ? settings.valid_range.data() : nullptr,
                        settings.sealed,
                        0,
                        0,
                        nullptr,
                        0};
  bpk_options options{};
  options.size = sizeof options, options.mode = settings.mode, options.bound = settings.bound;
  options.effort = settings.effort, options.rewritable = settings.rewritable;
  options.keep = settings.keep.data(), options.keep_count = settings.keep.size();
  options.floor = settings.floor;
  options.thresholds = settings.thresholds.data(),
  options.threshold_count = settings.thresholds.size();
  options.big_endian = it.chunks.big_endian, options.chunk = &chunk;
  bpk_call call = it.call();
  Buffer stream(library, std::max<size_t>(bpk_compress_bound(&array, &options), 1));
  check(bpk_compress(&array, &options, stream.data, &stream.size, &call), call);
  return stream.exchange(buffer, capacity);
}

size_t write_chunk(const Library& library, Words words, size_t size, size_t* capacity,
                   void** buffer) {
  Parameters it = Parameters::read(words);
  if (it.has_more) it = Parameters::read(words = host().for_chunk(words));
  require(size == it.bytes(), "a chunk has another size than the filter's parameters say");
  const auto best = it.settings.effort == BPK_EFFORT_BEST
                        ? host().compress_best(words, {*buffer, int64_t(size)})
                        : std::nullopt;
  if (!best) return encode(library, it, capacity, buffer);
  Buffer stream(library, best->size());
  std::memcpy(stream.data, best->data(), stream.size);
  return stream.exchange(buffer, capacity);
}

// No exception can pass through HDF5. The result is 0 after one.
template <class Work>
size_t reporting(const Library& library, Work work) noexcept {
  bpk_call said{sizeof said, 0, 0, nullptr, nullptr, {}};
  try {
    return work();
  } catch (...) {
    status_of_exception(&said);
  }
  char message[sizeof said.message + 16];
  std::snprintf(message, sizeof message, "boundpack: %s", said.message);
  library.push_error(message);
  try {
    host().report(message);
  } catch (...) {
    // HDF5 has the message all the same.
  }
  return 0;
}

// As a dataset is created, adds what its chunks are to the parameters.
int set_local(Id properties, Id datatype, Id) {
  const Library library = Library::at(__builtin_return_address(0));
  const size_t done = reporting(library, [&] {
    Library::Filter filter = library.first_filter(properties);
    require(filter.id == BPK_HDF5_FILTER,
            "boundpack must be the first filter, or it would not see the values: turn shuffle off");
    // NCO 5.1 hands the first filter that it copies on to all later variables, with only the last
    // parameter. The defaults store their values exactly.
    const bool handed_on = filter.words.size() == 1;
    if (handed_on) filter.words.clear();
    Settings settings = Settings::read(filter.words);
    const size_t count = std::min(settings.words().size(), filter.words.size());
    const Words request(filter.words.begin() + count, filter.words.end());
    const Chunks chunks = library.chunks(properties, datatype, handed_on);
    if (!request.empty() && request[0] != kPending) settings.copy(Chunks::read(request), chunks);
    if (settings.is_lossy())
      for (double mark : host().marks(library, datatype, chunks.dtype, filter.words))
        settings.add_kept(mark, chunks);
    Words words = settings.words();
    for (unsigned word : chunks.words()) words.push_back(word);
    filter.words = host().for_new_dataset(std::move(words), request);
    library.modify_filter(properties, filter);
    return 1;
  });
  return done ? 1 : -1;
}

size_t filter(unsigned flags, size_t count, const unsigned* given, size_t size, size_t* capacity,
              void** buffer) {
  const Library library = Library::at(__builtin_return_address(0));
  return reporting(library, [&] {
    host().before_chunk();
    const Words words(given, given + count);
    return flags & kDecoding ? decode(library, Parameters::read(words), size, capacity, buffer)
                             : write_chunk(library, words, size, capacity, buffer);
  });
}

}  // namespace

const FilterClass kFilterClass = {
    1,       BPK_HDF5_FILTER, 1,     1, "boundpack: see `boundpack config --plugin-dir`",
    nullptr, set_local,       filter};

}  // namespace bpk::hdf5
