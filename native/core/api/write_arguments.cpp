#include "api/write_arguments.hpp"

#include <cstdio>

namespace bpk {
namespace {

constexpr const char* kModeNames[] = {"lossless", "abs_error", "range_error", "pointwise_error",
                                      "rmse",     "psnr",      "max_bytes"};

[[noreturn]] void refuse(const std::string& cause) { fail(BPK_BAD_ARGUMENT, cause); }

std::string text_of(double value) {
  char text[32];
  std::snprintf(text, sizeof text, "%g", value);
  return text;
}

// A C caller's enum may hold any number, which C++ must not load as the enum.
template <class Enum>
bool is_listed(const Enum& given, Enum last) {
  std::make_unsigned_t<std::underlying_type_t<Enum>> number;
  std::memcpy(&number, &given, sizeof number);
  return number <= unsigned(last);
}

uint64_t cell_at(const void* cells, size_t place, CellType type) {
  uint64_t pattern = 0;
  const size_t size = size_t(type.size);
  std::memcpy(&pattern, static_cast<const uint8_t*>(cells) + place * size, size);
  return pattern;
}

Shape checked_shape(const bpk_array* array) {
  require(array, "the array is NULL");
  require(array->size >= sizeof *array, "bpk_array.size is not its size");
  require(is_listed(array->dtype, BPK_BOOL), "the array's dtype is no bpk_dtype");
  if (array->rank < 0 || array->rank > BPK_MAX_RANK)
    refuse("an array has from 0 to 64 axes, not " + std::to_string(array->rank));
  require(array->shape || !array->rank, "the array's shape is NULL");
  const Shape shape(array->shape, array->shape + array->rank);
  int64_t bytes = CellType::of(array->dtype).size;
  for (int64_t length : shape) {
    if (length < 0) refuse("an axis cannot have the length " + std::to_string(length));
    require(!__builtin_mul_overflow(bytes, length ? length : 1, &bytes),
            "the shape is impossibly large");
  }
  return shape;
}

void set_bound(const bpk_options& options, Header& header) {
  require(is_listed(options.mode, BPK_MAX_BYTES), "the mode is no bpk_mode");
  check_bound(options.mode, options.bound);
  if (options.mode == BPK_MAX_BYTES)
    header.mode = BPK_MAX_BYTES, header.bound = std::min(std::abs(options.bound), 0x1p53);
  else if (options.bound)
    header.mode = options.mode, header.bound = options.bound;
  header.rewritable = options.rewritable;
  if (header.rewritable && header.mode != BPK_LOSSLESS && header.mode != BPK_ABS_ERROR)
    refuse(std::string("rewritable works only with abs_error or lossless, not ") +
           kModeNames[header.mode]);
}

std::vector<Number> checked_keep(const bpk_options& options, CellType type) {
  require(options.keep || !options.keep_count, "keep is NULL, but keep_count is not 0");
  require(options.keep_cells || !options.keep_cell_count,
          "keep_cells is NULL, but keep_cell_count is not 0");
  std::vector<Number> keep;
  const auto add = [&](Number value) {
    if (std::isfinite(value.to_double())) add_kept(keep, value);
    require(keep.size() <= BPK_MAX_KEPT, "keep takes at most 64 values");
  };
  for (size_t place = 0; place < options.keep_count; ++place) add(options.keep[place]);
  for (size_t place = 0; place < options.keep_cell_count; ++place)
    add(from_pattern(cell_at(options.keep_cells, place, type), type));
  settle_kept(keep);
  return keep;
}

void set_layout(const bpk_options& given, WriteOptions& options) {
  if (given.block_shape) {
    options.block_shape.emplace(given.block_shape, given.block_shape + options.header.shape.size());
    for (int64_t length : *options.block_shape)
      if (length < 1) refuse("block_shape must be at least 1, not " + std::to_string(length));
  }
  if (given.part_size < 0 || given.part_size > kMaxPartCells)
    refuse("part_size must be from 1 to " + std::to_string(kMaxPartCells) +
           ", or 0 for the default, not " + std::to_string(given.part_size));
  options.part_size = given.part_size;
}

Strided strided(const void* data, const Shape& shape, const int64_t* strides, int cell_bytes) {
  Strided cells{static_cast<const uint8_t*>(data), shape, shape, cell_bytes};
  int64_t stride = cell_bytes;
  for (size_t axis = shape.size(); axis--; stride *= shape[axis])
    cells.strides[axis] = strides ? strides[axis] : stride;
  return cells;
}

}  // namespace

void check_bound(bpk_mode mode, double bound) {
  const auto unless = [&](bool holds, const char* rule) {
    if (!holds) refuse(kModeNames[mode] + std::string(rule) + ", not " + text_of(bound));
  };
  unless(mode != BPK_LOSSLESS || bound == 0, " is the mode, so the bound must be 0");
  unless(std::isfinite(bound) && bound >= 0, " must be finite and not negative");
  unless(mode != BPK_PSNR || bound > 0, " must be above 0");
  unless(mode != BPK_POINTWISE_ERROR || bound < 1, " is a share of each value and must be below 1");
  unless(mode != BPK_MAX_BYTES || bound == std::floor(bound), " must be a whole number");
}

WriteOptions checked_options(const bpk_array* array, const bpk_options* given) {
  WriteOptions options;
  Header& header = options.header;
  header.shape = checked_shape(array), header.dtype = array->dtype;
  if (!given) return options;
  require(given->size >= sizeof *given, "bpk_options.size is not its size");
  set_bound(*given, header);
  header.big_endian = given->big_endian && header.type().size > 1;
  if (given->fill) header.fill = cell_at(given->fill, 0, header.type());
  require(given->note || !given->note_size, "note is NULL, but note_size is not 0");
  require(given->note_size <= PTRDIFF_MAX, "note_size is impossibly large");
  header.note = ByteSpan(given->note, int64_t(given->note_size)).copy();
  options.keep = checked_keep(*given, header.type());
  require(is_listed(given->effort, BPK_EFFORT_BEST), "the effort is no bpk_effort");
  if (given->effort == BPK_EFFORT_FAST) options.effort = &kFastEffort;
  if (given->effort == BPK_EFFORT_BEST) options.effort = &kBestEffort;
  set_layout(*given, options);
  if (const bpk_learned_coder* learned = given->learned_coder) {
    options.coder = learned->code, options.model_named = learned->named;
    header.model = learned->embedded;
  }
  return options;
}

std::optional<ChunkRules> chunk_rules(const bpk_options* options, const Header& header) {
  if (!options || !options->chunk) return {};
  const bpk_chunk& chunk = *options->chunk;
  require(chunk.size >= sizeof chunk, "bpk_chunk.size is not its size");
  if (depends_on_range(header.mode) || header.mode == BPK_MAX_BYTES)
    refuse(std::string("a chunk codec sees one chunk at a time, so it cannot hold a variable to ") +
           kModeNames[header.mode] + ": work out an abs_error");
  ChunkRules rules{{}, {}, chunk.exact != 0, chunk.padded_with_fill != 0};
  if (chunk.fill) rules.fill = cell_at(chunk.fill, 0, header.type());
  if (const double* ends = chunk.valid_range) {
    require(!std::isnan(ends[0]) && !std::isnan(ends[1]), "valid_range cannot end at NaN");
    rules.valid_range = {ends[0], ends[1]};
  }
  return rules;
}

Input checked_input(const bpk_array* array, const Header& header, const Shape& shape) {
  require(checked_shape(array) == shape, "the part does not have the shape of the box");
  require(array->dtype == header.dtype, "the part does not have the array's dtype");
  require(array->data || !cell_count(shape), "the array's data is NULL");
  return {strided(array->data, shape, array->strides, header.type().size),
          strided(array->mask, shape, array->mask_strides, 1)};
}

}  // namespace bpk
