// Cells in a GPU's memory, and the loops that run over them there. The encoder decides from what
// these return just as it does from the host's loops, so the bytes are the same.
//
// native/gpu_encoder/ has the only implementation. The C library has none.
#pragma once

#include <mutex>

#include "encode/cell_scans.hpp"
#include "encode/input.hpp"
#include "encode/rate_distortion.hpp"
#include "format/layer.hpp"
#include "format/pyramid.hpp"

namespace bpk {

struct BandInput;
class Responses;

struct Symbols {
  Numbers histogram = Numbers(kContexts * kSymbolStride);
  int64_t raw_bits = 0;
};

// A layer's blocks, with every cell's symbol and context.
class AnalysedBlocks {
 public:
  virtual ~AnalysedBlocks() = default;
  // Of every `stride`th block.
  virtual Symbols count_symbols(int64_t stride) = 0;
  // Fills in the index, and returns the payload. It can be called only once.
  virtual Array<const uint8_t> write(const std::vector<int32_t>& codes, StateRule rule,
                                     Layer& layer) = 0;
};

// An amount for each place, counted tile by tile, and how many in each tile are not zero.
struct DenseCorrections {
  Array<int8_t> amounts;
  Numbers counts;
};

// How a band's coefficients change the errors: see rerounding.cpp.
struct Ripples {
  const Responses &along_z, &along_y, &along_x;
  int32_t height;
  const std::vector<int32_t>& step_costs;
};

// One queue of work. Unless it says otherwise, a method does what its namesake in kernels.hpp or
// cell_scans.hpp does, on dense arrays in the device's memory. Any thread may call it.
class Device {
 public:
  explicit Device(int64_t most_on_host) : most_on_host(most_on_host) {}
  virtual ~Device() = default;

  // The host is done with so few cells sooner than a launch would be.
  const int64_t most_on_host;

  virtual std::shared_ptr<void> allocate(int64_t bytes) = 0;
  virtual void zero(void* bytes, int64_t count) = 0;
  // Lays the window end to end in C order, once for each shift of so many bytes. Either side may
  // be the host's.
  virtual void copy(const Strided& window, void* target, bool to_device,
                    const Numbers& shifts = {0}) = 0;
  // Whether a window has the bits that lie so many bytes further on.
  virtual bool same_cells(const Strided& window, int64_t shift) = 0;
  virtual void set_cells(Cells<uint8_t> cells, const Numbers& places, uint8_t value) = 0;

  // One cell's bit pattern. See `probing`.
  virtual uint64_t probe(const void* cell, int size) = 0;
  virtual std::unique_lock<std::recursive_mutex> begin_probes() = 0;
  // False if none was missing.
  virtual bool fetch_missing_probes() = 0;
  virtual void end_probes() noexcept = 0;

  virtual std::optional<Extremes> find_extremes(CellType type, Cells<const void> values,
                                                Holes holes) = 0;
  virtual Interior find_interior(CellType type, Cells<const void> values, Holes holes,
                                 uint64_t lowest, uint64_t highest) = 0;
  virtual int64_t count_pattern(int size, Cells<const void> values, Holes skipped, uint64_t pattern,
                                uint64_t relevant) = 0;
  virtual int64_t mark_pattern(int size, Cells<const void> values, uint64_t pattern,
                               Cells<uint8_t> classes, uint8_t number) = 0;
  virtual int64_t overwrite_classes(Holes chosen, Cells<uint8_t> classes, uint8_t number) = 0;
  virtual int64_t mark_uncounted(CellType type, Cells<const void> values, Holes classes,
                                 Cells<uint8_t> marks) = 0;
  // For all pieces, in any order; none if any has more than its `most`. It may leave out a peak
  // that lies within the jump of a cell above or below it.
  virtual std::vector<Index> list_cells(CellType type, Cells<const void> values, Holes skipped,
                                        const CellTest& test, const Tiling& pieces,
                                        const Numbers& most) = 0;
  virtual Pairs draw_pairs(int size, Cells<const void> values, Holes holes, int64_t count) = 0;

  // In any order. None if there are more than `most`.
  virtual std::optional<std::vector<uint64_t>> list_patterns(int size, Cells<const void> values,
                                                             Holes holes, int64_t most) = 0;
  // Each cell's place in a table that has its pattern, or 0 for a hole.
  virtual void look_up(int size, Cells<const void> values, Holes holes,
                       const std::vector<uint64_t>& table, Cells<int32_t> points) = 0;
  // Fills in the pattern of each point that is used. False if its cells differ, or it has no place.
  virtual bool tabulate(int size, Cells<const void> values, Holes holes,
                        Cells<const int32_t> points, std::vector<uint64_t>& exact, Bytes& used) = 0;

  // Returns the ends of each word, of the cells that are no holes.
  virtual WordEnds quantise(const Grid& grid, const Rounding& rounding, Cells<const void> values,
                            Holes holes, Words<int32_t> words) = 0;
  // For each piece, which all have the first one's shape but at the far edges. The first has all
  // the patches, and none has corrections.
  virtual std::vector<Findings> check(const Grid& grid, Words<const int32_t> words,
                                      Cells<const void> values, Holes holes,
                                      const Tolerance& tolerance, const Tiling& tiles,
                                      const std::vector<Box>& pieces,
                                      DenseCorrections& corrections) = 0;
  // The gaps and the low words of a sparse list, whose tile t has the entries from bounds[t] on.
  virtual void list_corrections(const DenseCorrections& corrections, const Numbers& bounds,
                                Cells<int32_t> gaps, Cells<int32_t> sizes) = 0;

  virtual void inpaint(Cells<int32_t> values, Holes holes) = 0;
  // These two release their inputs as soon as they can. The second takes the bands in steps.
  virtual std::vector<Array<int32_t>> analyse(const Pyramid& pyramid, Array<int32_t> values) = 0;
  virtual Array<int32_t> synthesise(const Pyramid& pyramid, std::vector<Array<int32_t>> bands) = 0;
  virtual std::array<int32_t, 2> quantise_coefficients(Cells<int32_t> band, int32_t step,
                                                       float rounding, Cells<int8_t> rests) = 0;
  virtual void drop_ones(Cells<int32_t> band, Cells<int8_t> rests,
                         const std::vector<int8_t>& least) = 0;
  // In these two, the rows of `errors` have margins.
  virtual void scale_errors(Cells<const int32_t> decoded, Cells<const int32_t> wanted, Holes holes,
                            float scale, int16_t most, Cells<int16_t> errors) = 0;
  virtual void reround(const RoundedBand& band, const Ripples& ripples, Cells<int16_t> errors) = 0;

  virtual Samples sample_cells(const Band& band, Cells<const int32_t> values, Holes holes,
                               int64_t wanted) = 0;
  // The bands have their predictors. The inputs must outlive the result.
  virtual std::unique_ptr<AnalysedBlocks> analyse_blocks(const std::vector<BandInput>& inputs,
                                                         const std::vector<Band>& bands) = 0;
  // Of the bytes from each bound to the next.
  virtual std::vector<uint32_t> checksums(Cells<const uint8_t> bytes, const Numbers& bounds) = 0;
};

// In all that follows, no device stands for the host.

// Where work on so many of a device's cells is best done.
inline Device* place_for(Device* device, int64_t cells) {
  return device && cells > device->most_on_host ? device : nullptr;
}

template <class T>
Array<T> empty_on(Device* device, const Index& shape, int64_t cell_bytes = kCellBytes<T>) {
  if (!device) return Array<T>::empty(shape, cell_bytes);
  std::shared_ptr<void> memory = device->allocate(cell_count(shape) * cell_bytes);
  return {{static_cast<T*>(memory.get()), shape, c_strides(shape), device}, std::move(memory)};
}

template <class T>
Array<T> zeros_on(Device* device, const Index& shape) {
  if (!device) return Array<T>::zeros(shape);
  Array<T> array = empty_on<T>(device, shape);
  device->zero(array.data, array.size() * kCellBytes<T>);
  return array;
}

// Into a dense array.
void copy_between(Cells<const void> from, Cells<void> to, int cell_bytes);

template <class T>
auto copy_on(Device* device, Cells<T> cells, int64_t cell_bytes = kCellBytes<T>) {
  auto copy = empty_on<std::remove_const_t<T>>(device, cells.shape, cell_bytes);
  return copy_between(cells, copy, int(cell_bytes)), copy;
}

// A copy only if it has to be.
template <class T>
Array<T> moved_to(Device* device, Array<T> cells, int64_t cell_bytes = kCellBytes<T>) {
  if (!cells || cells.device == device) return cells;
  const auto copy = copy_on(device, cells, cell_bytes);
  return {copy, copy.owner};
}

template <class T>
Array<T> on_host(Cells<T> cells, int64_t cell_bytes = kCellBytes<T>) {
  return moved_to(nullptr, Array<T>{cells, nullptr}, cell_bytes);
}

inline uint64_t probe(Device* device, const void* cell, int size) {
  return device ? device->probe(cell, size) : CellType{'u', size}.load(cell);
}

// Spares each probe its own trip to the device. `look` runs with zeros for the cells that are still
// missing, and again once they are fetched, so it must change nothing.
template <class Look>
auto probing(Device* device, Look look) {
  struct Scope {
    Device* device;
    std::unique_lock<std::recursive_mutex> lock;
    ~Scope() {
      if (device) device->end_probes();
    }
  } scope{device, device ? device->begin_probes() : std::unique_lock<std::recursive_mutex>()};
  while (true)
    if (auto result = look(); !device || !device->fetch_missing_probes()) return result;
}

// Pieces for the threads, or all at once for a device.
inline std::vector<Box> pieces_on(Device* device, const Index& shape, const Workers& workers) {
  return device ? std::vector<Box>{whole(shape)} : workers.pieces(whole(shape));
}

}  // namespace bpk
