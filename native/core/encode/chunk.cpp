#include "encode/chunk.hpp"

#include "encode/revision.hpp"

namespace bpk {
namespace {

// No value leaves the range of those that are not kept. So with all that lie outside the valid
// range kept, none crosses it. The search ends when there are too many.
template <class Word>
void keep_strays(Cells<const void> values, CellType type, double low, double high,
                 std::vector<Number>& keep) {
  uint64_t valid_from = UINT64_MAX, valid_to = 0;  // the orders of values that were seen inside
  std::optional<Word> last_outside;
  each_row(values.shape, [&](int64_t b, int64_t z, int64_t y) {
    if (keep.size() > BPK_MAX_KEPT) return;
    const Word* row = values.as<const Word>().row(b, z, y);
    for (int64_t x = 0; x < values.shape[kX]; ++x) {
      const uint64_t order = type.order(row[x]);
      if ((valid_from <= order && order <= valid_to) || last_outside == row[x]) continue;
      const double value = type.to_double(row[x]);
      if (low <= value && value <= high) {
        valid_from = std::min(valid_from, order), valid_to = std::max(valid_to, order);
        continue;
      }
      last_outside = row[x];
      if (!std::isnan(value)) add_kept(keep, from_pattern(row[x], type));
      if (keep.size() > BPK_MAX_KEPT) return;
    }
  });
}

// Readers compare floats with the ends in the floats' own type.
double as_readers_see(double end, CellType type) {
  return type.is_float() && std::isfinite(end) ? rounded_to(end, type).to_double() : end;
}

uint64_t last_cell(const Strided& values) {
  Region corner{values.shape, Shape(values.shape.size(), 1)};
  for (int64_t& start : corner.start) --start;
  uint64_t pattern = 0;
  std::memcpy(&pattern, values.window(corner).data, size_t(values.cell_bytes));
  return pattern;
}

}  // namespace

void apply_chunk_rules(const ChunkRules& rules, const Input& chunk, WriteOptions& options,
                       Workers& workers) {
  const Strided& values = chunk.values;
  Header& header = options.header;
  std::vector<Number>& keep = options.keep;
  const CellType type = header.type();
  const bool has_cells = cell_count(header.shape);
  if (rules.fill) add_kept(keep, from_pattern(*rules.fill, type));
  if (rules.fill && is_complex(header.dtype))
    add_kept(keep, from_pattern(rules.imaginary_fill, type));
  // Padding must not count in the mean. If a chunk has any, then its last cell is padding.
  if (header.mode == BPK_RMSE && has_cells && !rules.padded_with_fill)
    for (int component = 0; component < header.components(); ++component)
      add_kept(keep, from_pattern(last_cell(chunk.component(component).values), type));
  if (header.mode != BPK_LOSSLESS && !rules.exact && rules.valid_range && has_cells) {
    const auto [low, high] = *rules.valid_range;
    const auto scan = type.size == 1   ? keep_strays<uint8_t>
                      : type.size == 2 ? keep_strays<uint16_t>
                      : type.size == 4 ? keep_strays<uint32_t>
                                       : keep_strays<uint64_t>;
    const size_t given = keep.size();
    scan(values.arranged(as_rows(values.shape), workers), type, as_readers_see(low, type),
         as_readers_see(high, type), keep);
    if (keep.size() > BPK_MAX_KEPT) {
      keep.resize(given), options.hides_cells = true;
      for (const double end : {low, high}) add_threshold(options, end);
    }
  }
  const bool too_many = keep.size() > BPK_MAX_KEPT;
  if (too_many) keep.clear();
  if (too_many || rules.exact) take_bound_away(options);
  settle_kept(keep);
  if (header.rewritable && header.mode != BPK_LOSSLESS && has_cells)
    plan_revision(rules.previous, chunk, options, workers);
}

void add_threshold(WriteOptions& options, double value) {
  value = as_readers_see(value, options.header.type());
  if (std::isfinite(value)) add_kept(options.thresholds, value);
}

void add_kept(std::vector<Number>& keep, Number value) {
  if (std::find(keep.begin(), keep.end(), value) == keep.end()) keep.push_back(value);
}

void settle_kept(std::vector<Number>& keep) {
  const auto is_special = [](Number value) { return !std::isfinite(value.to_double()); };
  keep.erase(std::remove_if(keep.begin(), keep.end(), is_special), keep.end());
  std::sort(keep.begin(), keep.end());
}

}  // namespace bpk
