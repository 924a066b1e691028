// Samples a band for its predictor, and codes a layer's blocks.
#include <numeric>

#include "cuda_device.hpp"
#include "encode/layers.hpp"
#include "kernels.hpp"
#include "kernels/sampling.hpp"

namespace bpk::gpu {
namespace {

static_assert(jobs::kMaxTaps == kMaxTaps && jobs::kPlaces == kContexts * kSymbolStride);

using Traits = std::array<int, 6>;

// Those of the graph that analyses a band's blocks.
Traits traits_of(const BandInput& input, const Band& band) {
  const int64_t width = std::min(band.blocks.tile[kX], band.blocks.shape[kX]);
  const History history = History::fitting(band.layout(), width, needs_wide_history(band));
  return {int(history.layout), history.broad, history.wide, bool(input.skipped),
          is_plain_detail(band)};
}

// A symbol that its table lacks gets the escape's code, with the top bit set.
std::vector<uint32_t> with_reciprocals(const std::vector<int32_t>& codes) {
  std::vector<uint32_t> listed(2 * codes.size());
  for (size_t place = 0; place < codes.size(); ++place) {
    const size_t escape = place / kSymbolStride * kSymbolStride + 2 * kEscape - place % 2;
    const uint32_t code =
        codes[place] ? uint32_t(codes[place]) : uint32_t(codes[escape]) | 1u << 31;
    listed[2 * place] = code, listed[2 * place + 1] = UINT32_MAX / std::max(code & 0xffff, 1u);
  }
  return listed;
}

class CudaBlocks final : public AnalysedBlocks {
 public:
  CudaBlocks(Device& device, Queue& queue, const std::vector<BandInput>& inputs,
             const std::vector<Band>& bands)
      : device_(device),
        queue_(queue),
        inputs_(inputs),
        bands_(bands),
        first_blocks_(bands.size()) {
    std::map<std::optional<Traits>, std::vector<size_t>> kinds;
    std::vector<jobs::Band> records;
    for (size_t number = 0; number < bands.size(); ++number) {
      records.push_back(record_of(inputs[number], bands[number]));
      kinds[inputs[number].noise ? std::nullopt
                                 : std::optional(traits_of(inputs[number], bands[number]))]
          .push_back(number);
    }
    for (const auto& [traits, numbers] : kinds) {
      const auto first = int64_t(blocks_.size());
      for (const size_t number : numbers) add_blocks(number, traits ? 1 + records[number].wide : 0);
      if (traits) runs_.push_back({*traits, first, int64_t(blocks_.size()) - first});
    }
    placed_bands_ = queue.uploaded(records.data(), records.size());
    placed_blocks_ = queue.uploaded(blocks_.data(), blocks_.size());
    symbols_ = empty_on<jobs::Word>(&device, {1, 1, 1, symbol_words_});
    queue.launch("blocks", "survey", kWords, int64_t(blocks_.size()),
                 jobs::Survey{placed_bands_.get(), placed_blocks_.get()});
    for (const Run& run : runs_)
      queue.launch_graph("analyse_blocks", run.traits, run.count, kLanes,
                         {placed_bands_.get(), placed_blocks_.get() + run.first, symbols_.data},
                         {});
  }

  Symbols count_symbols(int64_t stride) override {
    const auto lock = queue_.enter();
    std::vector<jobs::Word> counted;
    for (size_t number = 0; number < bands_.size(); ++number) {
      const int64_t count = inputs_[number].noise ? 0 : bands_[number].block_count();
      for (int64_t block = std::min(stride, count) / 2; block < count; block += stride)
        counted.push_back(jobs::Word(first_blocks_[number] + block));
    }
    struct Counts {
      jobs::Word histogram[jobs::kPlaces];
      jobs::Long raw_bits;
    };
    const auto counts = zeros_on<Counts>(&device_, {1, 1, 1, 1});
    queue_.launch("blocks", "count_symbols", kWords,
                  int64_t(counted.size()) * jobs::kCountingGroups,
                  jobs::Count{placed_bands_.get(), placed_blocks_.get(),
                              queue_.staged(counted.data(), counted.size()), symbols_.data,
                              counts.data->histogram, &counts.data->raw_bits});
    const Counts* const found = queue_.download(counts.data, 1);
    queue_.wait();
    return {Numbers(found->histogram, found->histogram + jobs::kPlaces), int64_t(found->raw_bits)};
  }

  Array<const uint8_t> write(const std::vector<int32_t>& codes, StateRule rule,
                             Layer& layer) override {
    require(rule.single_until >= kSingleCells && rule.single_cells >= kSingleCells,
            "small blocks have room for one state");
    const auto lock = queue_.enter();
    const std::vector<uint32_t> listed = with_reciprocals(codes);
    const auto tables = queue_.uploaded(listed.data(), listed.size());
    if (!runs_.empty())
      queue_.launch_graph(
          "write_blocks", {}, int64_t(blocks_.size()) - runs_[0].first, kLanes,
          {placed_bands_.get(), placed_blocks_.get() + runs_[0].first, symbols_.data, symbols_.data,
           tables.get()},
          {rule.sixteen_from, rule.thirty_two_from, rule.single_cells, rule.single_until});
    const jobs::Block* const found = queue_.download(placed_blocks_.get(), blocks_.size());
    queue_.wait();

    std::vector<jobs::Placed> placed;
    int64_t words = 0;
    for (size_t number = 0; number < bands_.size(); ++number)
      for (int64_t row = 0; row < bands_[number].block_count(); ++row) {
        const int64_t at = first_blocks_[number] + row;
        const jobs::Block& block = found[at];
        BlockRecord& record = layer.rows(number)[row] = {0, 0, 0, block.seed};
        if (!block.varies) continue;
        const int64_t cells = int64_t(block.depth) * block.height * block.width;
        const int64_t end = 2 * (block.symbols + (cells << needs_wide_history(bands_[number])));
        record.words = ceil_div(cells * bands_[number].packed_bits(), 16);
        if (block.states && block.words < record.words)
          record.words = block.words, record.states = block.states;
        placed.push_back({jobs::Word(at), jobs::Word(words), jobs::Word(record.words),
                          record.states ? int(end - record.words) : -1});
        words += record.words;
      }
    const auto payload = empty_on<uint8_t>(&device_, {1, 1, 1, 2 * words});
    queue_.launch("blocks", "collect", kWords, int64_t(placed.size()),
                  jobs::Collect{placed_bands_.get(), placed_blocks_.get(),
                                queue_.staged(placed.data(), placed.size()),
                                reinterpret_cast<const uint16_t*>(symbols_.data),
                                reinterpret_cast<uint16_t*>(payload.data)});
    return {payload, payload.owner};
  }

 private:
  static constexpr int64_t kSingleCells = 1000;  // a block of no more has a single state

  // Of blocks that one graph takes.
  struct Run {
    Traits traits;
    int64_t first, count;
  };

  static jobs::Band record_of(const BandInput& input, const Band& band) {
    jobs::Band record{input.values.data,
                      input.skipped.data,
                      int(input.values.stride[kZ]),
                      int(input.values.stride[kY]),
                      band.low,
                      band.high,
                      band.residual_cap(),
                      band.anchored,
                      band.precision,
                      needs_wide_history(band),
                      int(band.layout()),
                      {}};
    const Numbers weights = band.weights();
    std::copy(weights.begin(), weights.end(), record.weights);
    return record;
  }

  // A block's words replace its symbols from the end, and its states come before them.
  void add_blocks(size_t number, int words_per_symbol) {
    const Band& band = bands_[number];
    first_blocks_[number] = int64_t(blocks_.size());
    for (int64_t block = 0; block < band.block_count(); ++block) {
      const Box box = band.blocks.box(band.blocks.origin(block));
      const Index shape = box.shape();
      const Cells<int32_t>& values = inputs_[number].values;
      symbol_words_ += cell_count(shape) > kSingleCells ? kLanes : 1;
      blocks_.push_back({int(number), int(values.window(box).data - values.data), int(shape[kZ]),
                         int(shape[kY]), int(shape[kX]), int(symbol_words_), 0, 0, 0, 0, 0});
      symbol_words_ += cell_count(shape) * words_per_symbol;
      require(symbol_words_ < 1 << 30 && blocks_.size() < 1 << 27,
              "a part has too many blocks for the device");
    }
  }

  Device& device_;
  Queue& queue_;
  const std::vector<BandInput>& inputs_;
  const std::vector<Band> bands_;
  Numbers first_blocks_;
  std::vector<jobs::Block> blocks_;  // those that are only packed come first
  std::vector<Run> runs_;
  int64_t symbol_words_ = 0;
  std::shared_ptr<jobs::Band> placed_bands_;
  std::shared_ptr<jobs::Block> placed_blocks_;
  Array<jobs::Word> symbols_;
};

}  // namespace

Samples CudaDevice::sample_cells(const Band& band, Cells<const int32_t> values, Holes holes,
                                 int64_t wanted) {
  const int taps = int(band.taps.size());
  Samples samples{taps, {}};
  if (values.shape[kX] < kGroup) return samples;
  samples.groups = Array<int32_t>::empty({1, 1, wanted + kSideBySide, taps + 1});
  jobs::Sample job{values.data, holes.data, band.anchored, taps, {}, {}, nullptr, 0, nullptr};
  for (int number = 0; number < taps; ++number) {
    const Tap& tap = band.taps[size_t(number)];
    job.offsets[number] = int(tap.dz * values.stride[kZ] + tap.dy * values.stride[kY] + tap.dx);
    job.columns[number] = tap.dx;
  }
  const SampledRuns runs(band, wanted);
  const int size = kGroup * (taps + 1);
  // Where few cells are flat, the first turns are enough.
  int64_t turn = 0;
  for (const int64_t stop :
       {std::min(wanted / kSideBySide * 9 / 8, runs.most_turns()), runs.most_turns()}) {
    std::vector<jobs::SampledGroup> groups;
    std::vector<std::pair<int64_t, bool>> traits;  // each one's turn, and whether it is at an edge
    for (; turn < stop && samples.cells() < wanted; ++turn)
      runs.each_group(turn, [&](const SampledGroup& it) {
        const auto place = values.row(it.batch, it.z, it.y) + it.x - values.data;
        groups.push_back({jobs::Word(place), it.present, it.inner, it.stop}),
            traits.emplace_back(turn, it.at_edge);
      });
    if (groups.empty()) continue;
    const auto lock = queue_.enter();
    const auto placed = queue_.uploaded(groups.data(), groups.size());
    job.groups = placed.get(), job.count = jobs::Word(groups.size());
    job.differences = queue_.stage<int>(groups.size() * size_t(size));
    queue_.launch("blocks", "sample", kWords,
                  ceil_div(int64_t(groups.size()) * size, jobs::kThreads), job);
    queue_.wait();
    for (size_t number = 0; number < groups.size(); ++number) {
      if (samples.cells() >= wanted && traits[number].first != traits[number - 1].first) break;
      const int32_t* const differences = job.differences + number * size_t(size);
      samples.visited += kGroup;
      if (!std::accumulate(differences, differences + kGroup * taps, 0, std::bit_or<>())) continue;
      std::copy_n(differences, size, samples.groups.data + samples.cells() * (taps + 1));
      samples.at_edge.push_back(traits[number].second);
    }
  }
  return samples;
}

std::unique_ptr<AnalysedBlocks> CudaDevice::analyse_blocks(const std::vector<BandInput>& inputs,
                                                           const std::vector<Band>& bands) {
  const auto lock = queue_.enter();
  return std::make_unique<CudaBlocks>(*this, queue_, inputs, bands);
}

std::vector<uint32_t> CudaDevice::checksums(Cells<const uint8_t> bytes, const Numbers& bounds) {
  constexpr unsigned kLanesOfSum = 128;
  const auto lock = queue_.enter();
  const size_t groups = bounds.size() - 1;
  auto *const halves = queue_.stage<uint32_t>(bounds.size()), *const sums =
                                                                  queue_.stage<uint32_t>(groups);
  std::transform(bounds.begin(), bounds.end(), halves, [](int64_t it) { return uint32_t(it / 2); });
  queue_.launch_graph("sum_groups", {}, int64_t(groups), kLanesOfSum, {bytes.data, halves, sums},
                      {});
  queue_.wait();
  return {sums, sums + groups};
}

}  // namespace bpk::gpu
