// The encoder's loops over cells, as CUDA kernels: those of cuda/, and the graphs of
// array/gpu/encoder/.
#pragma once

#include <atomic>
#include <thread>

#include "encode/device.hpp"
#include "probe_cache.hpp"
#include "queue.hpp"

namespace bpk::gpu {

class CudaDevice final : public Device {
 public:
  CudaDevice(Driver& driver, Supplies supplies, int64_t slab_bytes, int64_t most_on_host)
      : Device(most_on_host), queue_(driver, std::move(supplies), slab_bytes) {}

  // Until its work is done.
  void wait() {
    const auto lock = queue_.enter();
    queue_.wait();
  }

  std::shared_ptr<void> allocate(int64_t bytes) override;
  void zero(void* bytes, int64_t count) override;
  void copy(const Strided& window, void* target, bool to_device, const Numbers& shifts) override;
  bool same_cells(const Strided& window, int64_t shift) override;
  void set_cells(Cells<uint8_t> cells, const Numbers& places, uint8_t value) override;

  uint64_t probe(const void* cell, int size) override;
  std::unique_lock<std::recursive_mutex> begin_probes() override;
  bool fetch_missing_probes() override;
  void end_probes() noexcept override;

  std::optional<Extremes> find_extremes(CellType type, Cells<const void> values,
                                        Holes holes) override;
  Interior find_interior(CellType type, Cells<const void> values, Holes holes, uint64_t lowest,
                         uint64_t highest) override;
  int64_t count_pattern(int size, Cells<const void> values, Holes skipped, uint64_t pattern,
                        uint64_t relevant) override;
  int64_t mark_pattern(int size, Cells<const void> values, uint64_t pattern, Cells<uint8_t> classes,
                       uint8_t number) override;
  int64_t overwrite_classes(Holes chosen, Cells<uint8_t> classes, uint8_t number) override;
  int64_t mark_uncounted(CellType type, Cells<const void> values, Holes classes,
                         Cells<uint8_t> marks) override;
  std::vector<Index> list_cells(CellType type, Cells<const void> values, Holes skipped,
                                const CellTest& test, const Tiling& pieces,
                                const Numbers& most) override;
  Pairs draw_pairs(int size, Cells<const void> values, Holes holes, int64_t count) override;

  std::optional<std::vector<uint64_t>> list_patterns(int size, Cells<const void> values,
                                                     Holes holes, int64_t most) override;
  void look_up(int size, Cells<const void> values, Holes holes, const std::vector<uint64_t>& table,
               Cells<int32_t> points) override;
  bool tabulate(int size, Cells<const void> values, Holes holes, Cells<const int32_t> points,
                std::vector<uint64_t>& exact, Bytes& used) override;

  WordEnds quantise(const Grid& grid, const Rounding& rounding, Cells<const void> values,
                    Holes holes, Words<int32_t> words) override;
  std::vector<Findings> check(const Grid& grid, Words<const int32_t> words,
                              Cells<const void> values, Holes holes, const Tolerance& tolerance,
                              const Tiling& tiles, const std::vector<Box>& pieces,
                              DenseCorrections& corrections) override;
  void list_corrections(const DenseCorrections& corrections, const Numbers& bounds,
                        Cells<int32_t> gaps, Cells<int32_t> sizes) override;

  void inpaint(Cells<int32_t> values, Holes holes) override;
  std::vector<Array<int32_t>> analyse(const Pyramid& pyramid, Array<int32_t> values) override;
  Array<int32_t> synthesise(const Pyramid& pyramid, std::vector<Array<int32_t>> bands) override;
  std::array<int32_t, 2> quantise_coefficients(Cells<int32_t> band, int32_t step, float rounding,
                                               Cells<int8_t> rests) override;
  void drop_ones(Cells<int32_t> band, Cells<int8_t> rests,
                 const std::vector<int8_t>& least) override;
  void scale_errors(Cells<const int32_t> decoded, Cells<const int32_t> wanted, Holes holes,
                    float scale, int16_t most, Cells<int16_t> errors) override;
  void reround(const RoundedBand& band, const Ripples& ripples, Cells<int16_t> errors) override;

  Samples sample_cells(const Band& band, Cells<const int32_t> values, Holes holes,
                       int64_t wanted) override;
  std::unique_ptr<AnalysedBlocks> analyse_blocks(const std::vector<BandInput>& inputs,
                                                 const std::vector<Band>& bands) override;
  std::vector<uint32_t> checksums(Cells<const uint8_t> bytes, const Numbers& bounds) override;

 private:
  void download(void* target, const void* source, int64_t bytes);
  void upload(void* target, const void* source, int64_t bytes);
  int64_t mark(int size, jobs::Mark job);

  Queue queue_;
  ProbeCache probes_;
  std::atomic<std::thread::id> prober_{};
};

constexpr CellType kWords{'u', 4};  // for kernels that take no values

inline jobs::Values values_of(Cells<const void> values, Holes holes) {
  return {values.data, holes.data, jobs::Word(values.size())};
}

inline jobs::Shape shape_of(const Index& it) {
  return {jobs::Word(it[kBatch]), jobs::Word(it[kZ]), jobs::Word(it[kY]), jobs::Word(it[kX])};
}

// Of all workgroups.
inline std::array<int32_t, 2> ends_of(const jobs::WordEnds* results, int64_t groups, int word) {
  std::array<int32_t, 2> ends{INT32_MAX, INT32_MIN};
  for (const jobs::WordEnds* it = results; it != results + groups; ++it)
    ends = {std::min(ends[0], it->lowest[word]), std::max(ends[1], it->highest[word])};
  return ends;
}

}  // namespace bpk::gpu
