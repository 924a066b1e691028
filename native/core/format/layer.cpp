#include "format/layer.hpp"

namespace bpk {
namespace {

// A count of rANS states is stored as its place in this list.
constexpr int64_t kStateCounts[] = {32, 8, 1, 16, 0};
constexpr int64_t kMaxWords = 1 << 21;

std::vector<Band> read_bands(Reader& reader, const std::vector<Geometry>& geometries) {
  const int64_t count = int64_t(geometries.size());
  const Numbers lows = reader.signed_numbers(count, 32), spans = reader.numbers(count, UINT32_MAX);
  std::vector<Band> bands;
  bands.reserve(geometries.size());
  for (size_t number = 0; number < geometries.size(); ++number) {
    const int64_t high = lows[number] + spans[number];
    expect(high <= INT32_MAX, "a band's range is too wide");
    bands.emplace_back(geometries[number], int32_t(lows[number]), int32_t(high));
  }
  const Numbers precisions =
      reader.numbers(count - std::count(spans.begin(), spans.end(), 0), kMaxPrecision);
  auto precision = precisions.begin();
  int64_t taps = 0;
  for (Band& band : bands) {
    if (!band.span() || !(band.precision = int(*precision++))) continue;
    expect(band.precision >= kMinPrecision, "a precision is too low");
    taps += int64_t(stencil(band.layout()).size());
  }
  const Numbers weights = reader.signed_numbers(taps, kWeightBits);
  auto next = weights.begin();
  for (Band& band : bands) {
    if (!band.precision) continue;
    const auto first = next;
    band.set_weights(band.precision, {first, next += stencil(band.layout()).size()});
  }
  return bands;
}

void check_model_bands(const Layer& layer) {
  for (size_t number = 0; number < layer.bands.size(); ++number) {
    if (!layer.uses_model(number)) continue;
    expect(layer.bands[number].span() <= INT32_MAX, "a band is too wide for a model");
    for (const BlockRecord* it = layer.rows(number); it != layer.rows(number + 1); ++it)
      expect(!it->words || it->states, "a model's block has no states");
  }
}

}  // namespace

Layer::Layer(std::vector<Band> given) : bands(std::move(given)), first_rows{0} {
  for (const Band& band : bands) first_rows.push_back(first_rows.back() + band.block_count());
  index.resize(addressable(first_rows.back()));
}

int64_t Layer::payload_size() const {
  int64_t words = 0;
  for (const BlockRecord& it : index) words += it.words;
  return 2 * words;
}

Index Layer::block() const {
  Index block = bands[0].blocks.tile;
  block[kBatch] = use ? use->batches : 1;
  return block;
}

void Layer::write(Writer& writer) const {
  if (use) use->write(writer, bands);
  Numbers lows, spans, precisions, weights, words, states;
  for (const Band& band : bands) {
    lows.push_back(band.low), spans.push_back(band.span());
    if (!band.span()) continue;
    precisions.push_back(band.precision);
    for (int64_t weight : band.weights()) weights.push_back(weight);
  }
  writer.signed_numbers(lows), writer.numbers(spans);
  if (precisions.empty()) return;
  writer.numbers(precisions), writer.signed_numbers(weights), tables.write(writer);
  for (const BlockRecord& it : index) {
    words.push_back(it.words);
    if (it.words)
      states.push_back(std::find(kStateCounts, kStateCounts + 5, it.states) - kStateCounts);
  }
  writer.numbers(words), writer.numbers(states);
  for (size_t number = 0; number < bands.size(); ++number) {
    if (!bands[number].anchored) continue;
    Numbers seeds;
    for (const BlockRecord* it = rows(number); it != rows(number + 1); ++it)
      seeds.push_back(it->seed - bands[number].low);
    writer.numbers(seeds);
  }
}

Layer Layer::read(Reader& reader, Allowance& allowance, std::vector<Geometry> geometries,
                  const ModelName& model) {
  std::optional<ModelUse> use;
  if (model.origin != ModelName::kTables)
    use = ModelUse::read(reader, allowance, model, geometries);
  std::vector<Band> bands = read_bands(reader, geometries);
  int64_t blocks = 0;
  for (const Band& band : bands) blocks += band.block_count();
  // The list of sizes comes first, since it bounds what the index may take.
  Tables tables = blocks ? Tables::read(reader) : Tables();
  allowance.take(blocks, Allowance::kMaxNumberBytes);
  const Numbers words = reader.numbers(blocks, kMaxWords);
  const Numbers states = reader.numbers(blocks - std::count(words.begin(), words.end(), 0), 4);
  Layer layer(std::move(bands));
  layer.tables = std::move(tables), layer.use = std::move(use);
  auto code = states.begin();
  int64_t start = 0;
  for (size_t row = 0; row < words.size(); start += 2 * words[row++])
    layer.index[row] = {start, words[row], words[row] ? kStateCounts[*code++] : 0, 0};
  for (size_t number = 0; number < layer.bands.size(); ++number) {
    const Band& band = layer.bands[number];
    const int64_t count = band.block_count();
    const Numbers seeds = reader.numbers(band.anchored ? count : 0, band.span());
    for (int64_t row = 0; row < count; ++row)
      layer.rows(number)[row].seed =
          band.anchored ? band.low + seeds[size_t(row)] : std::clamp(0, band.low, band.high);
  }
  check_model_bands(layer);
  return layer;
}

}  // namespace bpk
