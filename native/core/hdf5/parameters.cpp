#include "hdf5/parameters.hpp"

#include <cmath>
#include <cstring>

#include "api/call.hpp"
#include "base/cell_type.hpp"

namespace bpk::hdf5 {
namespace {

constexpr unsigned kVersion = 2;
constexpr bpk_mode kModes[] = {BPK_ABS_ERROR, BPK_POINTWISE_ERROR, BPK_RMSE};
constexpr size_t kHeadWords = 9, kChunkWords = 3;
constexpr const char* kDamaged = "the filter's parameters are damaged or cut short";

unsigned four_bytes(unsigned a, unsigned b, unsigned c, unsigned d) {
  return a | b << 8 | c << 16 | d << 24;
}

unsigned byte_of(unsigned word, int place) { return word >> 8 * place & 255; }

void append(Words& words, const void* eight_bytes) {
  words.resize(words.size() + 2);
  std::memcpy(&words[words.size() - 2], eight_bytes, 8);
}

double real_at(const Words& words, size_t place) {
  double value;
  std::memcpy(&value, &words[place], 8);
  return value;
}

void check(const Settings& it) {
  require(std::isfinite(it.bound) && it.bound >= 0, "the bound must be finite and not negative");
  require(it.mode != BPK_POINTWISE_ERROR || it.bound < 1, "pointwise_error must be below 1");
  require(!it.rewritable || !it.bound || it.mode == BPK_ABS_ERROR,
          "only abs_error can hold if a chunk is written in pieces");
  require(it.keep.size() < BPK_MAX_KEPT, "keep takes at most 63 values beside the fill value");
  require(std::isfinite(it.floor) && it.floor >= 0 && (!it.floor || it.mode == BPK_POINTWISE_ERROR),
          "only pointwise_error takes a floor, which must be finite and not negative");
  require(it.thresholds.size() <= BPK_MAX_THRESHOLDS, "thresholds takes at most 16 values");
  require(!std::isnan(it.valid_range[0]) && !std::isnan(it.valid_range[1]),
          "valid_range cannot end at NaN");
}

}  // namespace

void Settings::add_kept(double value, const Chunks& chunks) {
  if (!is_lossy() || !std::isfinite(value) || value == chunks.fill_value()) return;
  if (std::find(keep.begin(), keep.end(), value) == keep.end()) keep.push_back(value);
  if (keep.size() == BPK_MAX_KEPT) keep.clear(), bound = floor = 0;
}

void Settings::copy(const Chunks& from, const Chunks& to) {
  // Only the grid of rewritable chunks takes decoded values as they are, and it goes by the type.
  if (is_lossy() && (!rewritable || from.dtype != to.dtype)) sealed = true, rewritable = false;
  add_kept(from.fill_value(), to);
}

Words Settings::words() const {
  const unsigned code = unsigned(std::find(kModes, kModes + 3, mode) - kModes);
  require(code < 3, "a filter sees one chunk at a time: use abs_error, pointwise_error or rmse");
  const bool is_newer = floor || !thresholds.empty();
  Words words{is_newer ? kVersion : 1, four_bytes(code, effort, rewritable, sealed)};
  for (double it : {bound, valid_range[0], valid_range[1]}) append(words, &it);
  words.push_back(unsigned(keep.size()));
  for (double it : keep) append(words, &it);
  if (!is_newer) return words;
  append(words, &floor), words.push_back(unsigned(thresholds.size()));
  for (double it : thresholds) append(words, &it);
  return words;
}

Settings Settings::read(const Words& words) {
  if (words.empty()) return {};
  if (words[0] > kVersion)
    fail(BPK_UNSUPPORTED,
         "filter parameters of version " + std::to_string(words[0]) + " need a newer boundpack");
  expect(words.size() >= kHeadWords && words[8] <= (words.size() - kHeadWords) / 2, kDamaged);
  const unsigned flags = words[1];
  expect(byte_of(flags, 0) < 3 && byte_of(flags, 1) <= BPK_EFFORT_BEST, kDamaged);
  const bool sealed = byte_of(flags, 3);
  Settings settings{kModes[byte_of(flags, 0)],
                    real_at(words, 2),
                    bpk_effort(byte_of(flags, 1)),
                    byte_of(flags, 2) && !sealed,
                    sealed,
                    {real_at(words, 4), real_at(words, 6)},
                    {}};
  for (size_t i = 0; i < words[8]; ++i) settings.keep.push_back(real_at(words, kHeadWords + 2 * i));
  if (const size_t at = kHeadWords + 2 * words[8]; words[0] == kVersion) {
    expect(words.size() >= at + 3 && words[at + 2] <= (words.size() - at - 3) / 2, kDamaged);
    settings.floor = real_at(words, at);
    for (size_t i = 0; i < words[at + 2]; ++i)
      settings.thresholds.push_back(real_at(words, at + 3 + 2 * i));
    expect(settings.floor || words[at + 2], kDamaged);
  }
  check(settings);
  return settings;
}

double Chunks::fill_value() const {
  if (!fill) return NAN;
  const CellType type = CellType::of(dtype);
  uint64_t pattern = 0;
  for (int at = 0; at < type.size; ++at)
    pattern = pattern << 8 | (*fill)[size_t(big_endian ? at : type.size - 1 - at)];
  return type.to_double(pattern);
}

Words Chunks::words() const {
  Words words{four_bytes(dtype, big_endian, bool(fill), unsigned(shape.size()))};
  append(words, fill.value_or(std::array<uint8_t, 8>{}).data());
  for (int64_t length : shape) words.push_back(unsigned(length));
  return words;
}

Chunks Chunks::read(const Words& words) {
  expect(words.size() >= kChunkWords && byte_of(words[0], 0) <= BPK_BOOL &&
             byte_of(words[0], 3) <= words.size() - kChunkWords,
         kDamaged);
  const auto first = words.begin() + kChunkWords;
  Chunks chunks{bpk_dtype(byte_of(words[0], 0)),
                byte_of(words[0], 1) > 0,
                {},
                {first, first + byte_of(words[0], 3)}};
  if (byte_of(words[0], 2)) std::memcpy(chunks.fill.emplace().data(), &words[1], 8);
  return chunks;
}

}  // namespace bpk::hdf5

bpk_status bpk_hdf5_parameters(const bpk_options* options, int written_once,
                               unsigned words[BPK_HDF5_MAX_WORDS], size_t* count, bpk_call* call) {
  return bpk::guarded(call, [&](bpk::Call&) {
    bpk::require(words && count, "words and count must not be NULL");
    bpk::hdf5::Settings settings;
    settings.rewritable = !written_once;
    if (options) {
      bpk::require(options->size >= sizeof *options, "bpk_options.size is not its size");
      bpk::require(unsigned(options->effort) <= BPK_EFFORT_BEST, "there is no such effort");
      bpk::require(options->keep || !options->keep_count, "keep must not be NULL");
      bpk::require(!options->keep_cell_count, "through HDF5, kept values are doubles: use keep");
      if (options->mode != BPK_LOSSLESS)
        settings.mode = options->mode, settings.bound = options->bound;
      bpk::require(!options->bound_map && !options->per_axes,
                   "a filter does not know where its chunk lies: give one bound");
      bpk::require(!options->threshold_cell_count,
                   "the HDF5 filter takes thresholds as doubles only");
      bpk::require(options->thresholds || !options->threshold_count, "thresholds must not be NULL");
      settings.effort = options->effort, settings.floor = options->floor;
      settings.thresholds.assign(options->thresholds,
                                 options->thresholds + options->threshold_count);
      settings.keep.assign(options->keep, options->keep + options->keep_count);
      if (const double* range = options->chunk ? options->chunk->valid_range : nullptr)
        settings.valid_range = {range[0], range[1]};
    }
    bpk::hdf5::check(settings);
    const bpk::hdf5::Words packed = settings.words();
    *count = size_t(std::copy(packed.begin(), packed.end(), words) - words);
  });
}
