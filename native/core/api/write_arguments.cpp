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

uint64_t listed_cell(const void* cells, size_t place, CellType type) {
  uint64_t pattern = 0;
  const size_t size = size_t(type.size);
  std::memcpy(&pattern, static_cast<const uint8_t*>(cells) + place * size, size);
  return pattern;
}

Shape checked_shape(const bpk_array* array) {
  require(array, "the array is NULL");
  require(array->size >= sizeof *array, "bpk_array.size is not its size");
  require(is_listed(array->dtype, BPK_TIMEDELTA64), "the array's dtype is no bpk_dtype");
  if (array->rank < 0 || array->rank > BPK_MAX_RANK)
    refuse("an array has from 0 to 64 axes, not " + std::to_string(array->rank));
  require(array->shape || !array->rank, "the array's shape is NULL");
  const Shape shape(array->shape, array->shape + array->rank);
  int64_t bytes = item_size(array->dtype);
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
  require(std::isfinite(options.floor) && options.floor >= 0,
          "the floor must be finite and not negative");
  require(!options.floor || options.mode == BPK_POINTWISE_ERROR,
          "only pointwise_error takes a floor");
  if (options.floor && !options.bound) header.mode = BPK_ABS_ERROR, header.bound = options.floor;
  if (options.bound) header.floor = options.floor;
  header.rewritable = options.rewritable;
  if (header.rewritable && header.mode != BPK_LOSSLESS && header.mode != BPK_ABS_ERROR)
    refuse(std::string("rewritable works only with abs_error or lossless, not ") +
           kModeNames[header.mode]);
}

std::vector<Number> checked_keep(const bpk_options& options, bpk_dtype dtype) {
  const CellType type = CellType::of(dtype);
  require(options.keep || !options.keep_count, "keep is NULL, but keep_count is not 0");
  require(options.keep_cells || !options.keep_cell_count,
          "keep_cells is NULL, but keep_cell_count is not 0");
  std::vector<Number> keep;
  const auto add = [&](Number value) {
    if (std::isfinite(value.to_double())) add_kept(keep, value);
    require(keep.size() <= BPK_MAX_KEPT, "keep takes at most 64 values");
  };
  for (size_t place = 0; place < options.keep_count; ++place) add(options.keep[place]);
  for (size_t place = 0; place < options.keep_cell_count << is_complex(dtype); ++place)
    add(from_pattern(listed_cell(options.keep_cells, place, type), type));
  settle_kept(keep);
  return keep;
}

std::optional<Shape> checked_lengths(const int64_t* given, size_t rank, const char* name) {
  if (!given) return {};
  const Shape lengths(given, given + rank);
  for (int64_t length : lengths)
    if (length < 1) refuse(name + (" must be at least 1, not " + std::to_string(length)));
  return lengths;
}

void set_layout(const bpk_options& given, WriteOptions& options) {
  const size_t rank = options.header.shape.size();
  options.block_shape = checked_lengths(given.block_shape, rank, "block_shape");
  options.read_shape = checked_lengths(given.read_shape, rank, "read_shape");
  if (given.part_size < 0 || given.part_size > kMaxPartCells)
    refuse("part_size must be from 1 to " + std::to_string(kMaxPartCells) +
           ", or 0 for the default, not " + std::to_string(given.part_size));
  options.part_size = given.part_size;
}

// Of complex numbers, the real parts.
Strided strided(const void* data, const Shape& shape, const int64_t* strides, bpk_dtype dtype) {
  Strided cells = Strided::dense(data, shape, item_size(dtype));
  if (strides) cells.strides.assign(strides, strides + shape.size());
  cells.cell_bytes = CellType::of(dtype).size;
  return cells;
}

void set_bound_map(const bpk_options& given, WriteOptions& options) {
  Header& header = options.header;
  const bpk_array& map = *given.bound_map;
  const Shape shape = checked_shape(&map);
  const bool is_floor = given.mode == BPK_POINTWISE_ERROR && given.bound;
  require(!given.floor && (is_floor || (given.mode == BPK_ABS_ERROR && !given.bound)),
          "a map of bounds takes the place of an abs_error or a floor");
  require(!given.rewritable, "rewritable takes one abs_error for all cells");
  require(map.dtype == BPK_FLOAT64 && !map.mask, "a map of bounds holds float64, with no mask");
  require(shape.size() == header.shape.size() &&
              std::equal(shape.begin(), shape.end(), header.shape.begin(),
                         [](int64_t own, int64_t length) { return own == 1 || own == length; }),
          "each length of a map of bounds must be 1 or the array's");
  if (!cell_count(header.shape)) return;
  require(map.data, "the map of bounds has no data");
  const BoundMap bounds(strided(map.data, shape, map.strides, BPK_FLOAT64), nullptr);
  if (is_floor)
    header.floor = bounds.largest();
  else if (bounds.largest())
    header.mode = BPK_ABS_ERROR, header.bound = bounds.largest();
  if (cell_count(bounds.shape()) > 1) options.bound_map = bounds;
}

void set_thresholds(const bpk_options& given, WriteOptions& options) {
  require(given.thresholds || !given.threshold_count,
          "thresholds is NULL, but threshold_count is not 0");
  require(given.threshold_cells || !given.threshold_cell_count,
          "threshold_cells is NULL, but threshold_cell_count is not 0");
  require(given.threshold_count <= BPK_MAX_THRESHOLDS &&
              given.threshold_cell_count <= BPK_MAX_THRESHOLDS - given.threshold_count,
          "thresholds takes at most 16 values");
  require(!is_complex(options.header.dtype), "complex numbers have no sides of a threshold");
  for (size_t place = 0; place < given.threshold_count; ++place) {
    require(!std::isnan(given.thresholds[place]), "a threshold cannot be NaN");
    add_threshold(options, given.thresholds[place]);
  }
  const CellType type = options.header.type();
  for (size_t place = 0; place < given.threshold_cell_count; ++place) {
    const Number value = from_pattern(listed_cell(given.threshold_cells, place, type), type);
    if (std::isfinite(value.to_double())) add_kept(options.thresholds, value);
  }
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

Header checked_header(const bpk_array* array, const bpk_options* given) {
  Header header;
  header.shape = checked_shape(array), header.dtype = array->dtype;
  if (is_time(header.dtype)) header.time_unit = {0, 1};
  if (!given) return header;
  require(given->size >= sizeof *given, "bpk_options.size is not its size");
  set_bound(*given, header);
  header.big_endian = given->big_endian && header.type().size > 1 && header.dtype != BPK_BFLOAT16;
  if (given->fill) header.fill = listed_cell(given->fill, 0, header.type());
  if (given->fill && is_complex(header.dtype))
    header.imaginary_fill = listed_cell(given->fill, 1, header.type());
  if (const auto [base, count] = given->time_unit; is_time(header.dtype)) {
    require(base >= 0 && base <= kLastTimeBase && count >= 0, "there is no such unit of time");
    header.time_unit = {base, std::max(count, 1)};
  }
  require(given->note || !given->note_size, "note is NULL, but note_size is not 0");
  require(given->note_size <= PTRDIFF_MAX, "note_size is impossibly large");
  header.note = ByteSpan(given->note, int64_t(given->note_size)).copy();
  return header;
}

WriteOptions checked_options(const bpk_array* array, const bpk_options* given) {
  WriteOptions options;
  Header& header = options.header = checked_header(array, given);
  if (!given) return options;
  options.keep = checked_keep(*given, header.dtype);
  if (given->bound_map) set_bound_map(*given, options);
  if (given->threshold_count || given->threshold_cell_count) set_thresholds(*given, options);
  if ((options.per_axes = given->per_axes)) {
    require(depends_on_range(given->mode), "per works only with range_error or psnr");
    require(bit_length(given->per_axes) <= array->rank, "per names an axis that the array lacks");
  }
  require(is_listed(given->effort, BPK_EFFORT_BEST), "the effort is no bpk_effort");
  if (given->effort == BPK_EFFORT_FAST) options.effort = &kFastEffort;
  if (given->effort == BPK_EFFORT_BEST) options.effort = &kBestEffort;
  set_layout(*given, options);
  options.overviews = given->overviews;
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
  if (chunk.fill) rules.fill = listed_cell(chunk.fill, 0, header.type());
  if (chunk.fill && is_complex(header.dtype))
    rules.imaginary_fill = listed_cell(chunk.fill, 1, header.type());
  require(chunk.previous || !chunk.previous_size, "previous is NULL, but previous_size is not 0");
  require(chunk.previous_size < PTRDIFF_MAX / 4, "previous_size is impossibly large");
  require(!chunk.passes_previous || !header.fill, "a chunk that is written again has no mask");
  if (chunk.passes_previous)
    rules.previous = ByteSpan(chunk.previous, int64_t(chunk.previous_size));
  if (const double* ends = chunk.valid_range) {
    require(!std::isnan(ends[0]) && !std::isnan(ends[1]), "valid_range cannot end at NaN");
    require(!is_complex(header.dtype), "complex numbers have no valid range");
    rules.valid_range = {ends[0], ends[1]};
  }
  return rules;
}

Input checked_input(const bpk_array* array, const Header& header, const Shape& shape) {
  require(checked_shape(array) == shape, "the part does not have the shape of the box");
  require(array->dtype == header.dtype, "the part does not have the array's dtype");
  require(array->data || !cell_count(shape), "the array's data is NULL");
  return {strided(array->data, shape, array->strides, header.dtype),
          strided(array->mask, shape, array->mask_strides, BPK_BOOL)};
}

StreamWriter writer_for(const bpk_array* array, const bpk_options* given, bool needs_data,
                        Workers& workers, std::vector<Device*> queues, bool is_resident) {
  WriteOptions options = checked_options(array, given);
  const std::optional<ChunkRules> rules = chunk_rules(given, options.header);
  std::optional<Input> whole;
  if (needs_data || rules || array->data)
    whole = checked_input(array, options.header, options.header.shape);
  if (is_resident) {
    require(!rules, "a store's chunk must lie on the host");
    whole->values.device = whole->mask.device = queues.at(0);
  }
  if (rules) apply_chunk_rules(*rules, *whole, options, workers);
  return {std::move(options), std::move(whole), std::move(queues)};
}

}  // namespace bpk
