#include "encode/layers.hpp"

#include "encode/device.hpp"
#include "encode/exact_sum.hpp"
#include "encode/predictor.hpp"
#include "encode/table_fit.hpp"
#include "kernels/kernels.hpp"

namespace bpk {
namespace {

// A state costs three bytes, and more states decode faster.
constexpr StateRule kStateRule{4000, 15000, 4096, 1200}, kQuickStateRule{1000, 3000, 4096, 1000};
constexpr int64_t kMostKeptCells = 1 << 19;  // an analysis takes 2 to 10 bytes for each
// Typical costs in a descriptor.
constexpr int kBandBits = 100, kBlockBits = 160, kSymbolBits = 2;

// Blocks of one band.
struct BlockRun {
  size_t band;
  int64_t first, stop;
};

// Of every `stride`th block.
std::vector<BlockRun> runs_of(const std::vector<Band>& bands, int64_t stride,
                              const Workers& workers) {
  int64_t cells = 0;
  for (const Band& band : bands) cells += cell_count(band.blocks.shape) / stride;
  std::vector<BlockRun> runs;
  for (size_t number = 0; number < bands.size(); ++number) {
    const int64_t blocks = bands[number].block_count();
    const int64_t length =
        stride * ceil_div(workers.task_cells(cells), bands[number].blocks.tile_cells());
    for (int64_t first = std::min(stride, blocks) / 2; first < blocks; first += length)
      runs.push_back({number, first, std::min(first + length, blocks)});
  }
  return runs;
}

std::vector<Band> fit_bands(const std::vector<BandInput>& inputs, const Effort& effort,
                            Workers& workers) {
  return workers.map(inputs, [&](const BandInput& it) {
    return it.band.block_count() && !it.noise ? fit_predictor(it, effort) : it.band;
  });
}

// For each block of each band, or empty.
using Analyses = std::vector<std::vector<KeptAnalysis>>;

KeptAnalysis* of_band(Analyses& kept, size_t band) {
  return kept.empty() ? nullptr : kept[band].data();
}

// Those of every `stride`th block.
Symbols count_symbols(const std::vector<BandInput>& inputs, const std::vector<Band>& bands,
                      int64_t stride, Analyses& kept, Workers& workers) {
  std::vector<BlockRun> runs;
  for (const BlockRun& run : runs_of(bands, stride, workers))
    if (!inputs[run.band].noise) runs.push_back(run);
  std::vector<Symbols> shares(std::clamp<size_t>(runs.size(), 1, size_t(workers.count())));
  workers.each(int64_t(shares.size()), [&](int64_t share) {
    Symbols& counted = shares[size_t(share)];
    for (size_t number = size_t(share); number < runs.size(); number += shares.size()) {
      const auto [band, first, stop] = runs[number];
      counted.raw_bits +=
          kernels().count_symbols(bands[band], inputs[band].values, inputs[band].skipped, first,
                                  stop, stride, counted.histogram.data(), of_band(kept, band));
    }
  });
  Symbols all = std::move(shares.back());
  shares.pop_back();
  for (const Symbols& share : shares) {
    for (size_t at = 0; at < all.histogram.size(); ++at) all.histogram[at] += share.histogram[at];
    all.raw_bits += share.raw_bits;
  }
  return all;
}

int64_t counting_stride(const std::vector<BandInput>& inputs, const Effort& effort) {
  int64_t cells = 0;
  for (const BandInput& it : inputs)
    if (it.band.block_count() && !it.noise) cells += it.values.size();
  // A stride with no small factor does not fall in step with the rows of blocks.
  for (int64_t stride : {1, 3, 7, 13, 29, 61, 127})
    if (cells <= stride * effort.counted_cells * 2) return stride;
  return 509;
}

}  // namespace

BandInput BandInput::of(const Geometry& geometry, Array<int32_t> values,
                        Cells<const uint8_t> skipped) {
  const Extremes ends = find_extremes({'i', 4}, values, skipped).value_or(Extremes{});
  return {{geometry, int32_t(ends.lowest), int32_t(ends.highest)}, std::move(values), skipped};
}

int32_t BandInput::at(int64_t place) const {
  return int32_t(probe(values.device, values.data + place, 4));
}

CodedLayer code_layer(const std::vector<BandInput>& inputs, const Effort& effort, Workers& workers,
                      const Progress& progress) {
  CodedLayer coded{Layer(fit_bands(inputs, effort, workers)), {}};
  Layer& layer = coded.layer;
  if (layer.index.empty()) return coded;
  const int64_t stride = counting_stride(inputs, effort);
  const StateRule rule = effort.quick_blocks ? kQuickStateRule : kStateRule;
  if (Device* const device = inputs[0].values.device) {
    const std::unique_ptr<AnalysedBlocks> blocks = device->analyse_blocks(inputs, layer.bands);
    layer.tables = fit_tables(blocks->count_symbols(stride).histogram, stride);
    coded.resident = blocks->write(layer.tables.encoder_codes(), rule, layer);
    return coded;
  }
  Analyses kept;
  if (effort.counted_cells <= kMostKeptCells)
    for (const Band& band : layer.bands) kept.emplace_back(size_t(band.block_count()));
  layer.tables =
      fit_tables(count_symbols(inputs, layer.bands, stride, kept, workers).histogram, stride);
  const std::vector<int32_t> codes = layer.tables.encoder_codes();
  const auto encode = [&](const BlockRun& run) {
    const BandInput& it = inputs[run.band];
    std::vector<uint16_t> words = kernels().encode_blocks(
        layer.bands[run.band], it.noise ? nullptr : codes.data(), rule, it.values, it.skipped,
        run.first, run.stop, of_band(kept, run.band), layer.rows(run.band));
    words.shrink_to_fit();  // so that the next run grows in memory that is already mapped
    return words;
  };
  coded.payload = workers.map(runs_of(layer.bands, 1, workers), encode, progress);
  return coded;
}

double estimate_layer(const std::vector<BandInput>& inputs, const Effort& effort, double scale,
                      Workers& workers) {
  Effort brief = effort;
  brief.rounds = 2;
  Analyses none;
  const std::vector<Band> bands = fit_bands(inputs, brief, workers);
  Device* const device = inputs[0].values.device;
  const Symbols symbols = device ? device->analyse_blocks(inputs, bands)->count_symbols(1)
                                 : count_symbols(inputs, bands, 1, none, workers);
  const auto [entropy, kinds] = entropy_of(symbols.histogram);
  std::vector<double> blocks;  // of each band that has any
  for (const BandInput& it : inputs)
    if (it.band.block_count()) blocks.push_back(1 + double(it.values.size()) * scale / 65536);
  // A sample's entropy falls short by about 0.7 bits for each kind of symbol in it.
  const double sampled = (entropy + double(symbols.raw_bits)) * scale + 0.7 * kinds * (scale - 1);
  return sampled + kSymbolBits * kinds + kBandBits * int(blocks.size()) +
         kBlockBits * exact_sum(blocks);
}

}  // namespace bpk
