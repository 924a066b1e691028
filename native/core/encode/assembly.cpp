#include "encode/assembly.hpp"

#include <cfloat>

#include "encode/bias.hpp"
#include "encode/grids.hpp"
#include "encode/point_offsets.hpp"
#include "encode/side_layers.hpp"
#include "format/part.hpp"

namespace bpk {
namespace {

using Pieces = std::vector<std::vector<uint16_t>>;

Bytes joined(std::initializer_list<const Pieces*> layers) {
  size_t size = 0;
  for (const Pieces* pieces : layers)
    for (const auto& words : *pieces) size += 2 * words.size();
  Bytes bytes;
  bytes.reserve(size);
  for (const Pieces* pieces : layers)
    for (const auto& words : *pieces) {
      const auto* start = reinterpret_cast<const uint8_t*>(words.data());
      bytes.insert(bytes.end(), start, start + 2 * words.size());
    }
  return bytes;
}

MeasuredErrors measured_errors(const BoundViolations& found, int64_t cells) {
  const double rms = (found.root_squares / std::sqrt(double(cells ? cells : 1))).double_below();
  const double largest = std::min(found.largest, DBL_MAX);
  return {uint64_t(cells), largest, std::min(rms, largest), found.largest_share};
}

CodedLayer code_values(const Assembler& job, const std::vector<BandInput>& bands,
                       const PartCells& cells) {
  if (!job.coder) {
    job.progress.report(0.25);
    return code_layer(bands, job.effort, job.workers, job.progress.between(0.5, 0.85));
  }
  CodedLayer tabled = code_layer(bands, job.effort, job.workers, job.progress.between(0.05, 0.1));
  return (*job.coder)(bands, std::move(tabled), cells.block_limit, job.effort, job.workers,
                      job.progress.between(0.1, 0.95));
}

EncodedPart assemble(const Assembler& job, const PartCells& cells, const Grid& grid,
                     const std::optional<Pyramid>& pyramid, CodedLayer values,
                     const BoundViolations& found, std::optional<CodedLayer> offsets) {
  CodedPart part;
  part.errors = measured_errors(found, job.statistics.counted());
  part.axes = job.axes, part.grid = grid, part.pyramid = pyramid;
  part.values = std::move(values.layer);
  CodedLayer classes;
  if (cells.classes) {
    classes = code_classes(cells, job.effort, job.workers);
    part.special = {cells.palette, job.statistics.first_is_mask(), std::move(classes.layer)};
  }
  CodedSparse corrections = code_corrections(found, cells.values.shape, job.effort, job.workers);
  CodedSparse patches = code_patches(found, cells.values.shape, job.effort, job.workers);
  part.corrections = std::move(corrections.list), part.patches = std::move(patches.list);
  Pieces offset_blocks;
  if (offsets)
    part.point_offsets = std::move(offsets->layer), offset_blocks = std::move(offsets->payload);

  Bytes payload = joined(
      {&values.payload, &classes.payload, &corrections.payload, &patches.payload, &offset_blocks});
  return {part.frame(job.header, job.number, payload), std::move(payload),
          int64_t(found.patches.size()), bool(part.values.use)};
}

}  // namespace

std::optional<EncodedPart> Assembler::run(const Plan& plan, const PartCells& cells,
                                          const ErrorLimits& limits) const {
  Quantised quantised(plan, cells, workers);
  // Verifying uses up a pyramid's bands, but it may change a lattice's.
  CodedLayer values;
  if (quantised.pyramid()) values = code_values(*this, quantised.bands(), cells);
  // Either count is the stricter one, whether or not a reader counts undeclared fills.
  const int64_t count = limits.relative ? statistics.counted() : statistics.ordinary();
  std::optional<BoundViolations> found = remove_bias(quantised, limits, count);
  if (!found) return {};
  if (!quantised.pyramid()) values = code_values(*this, quantised.bands(), cells);

  const Grid& grid = quantised.grid();
  std::optional<CodedLayer> offsets;
  if (!limits.limit && grid.last < kMaxPointOffsets &&
      4 * uint64_t(found->patches.size()) > grid.last + 256)
    offsets = code_point_offsets(grid, quantised.bands()[0].values, statistics, effort, workers);
  if (offsets) found->patches.clear();
  quantised.release_bands();  // the payload can have their memory
  return assemble(*this, quantised.cells(), grid, quantised.pyramid(), std::move(values), *found,
                  std::move(offsets));
}

EncodedPart Assembler::run_dictionary(Array<int32_t> points, const PartCells& cells) const {
  const Geometry geometry{points.shape, choose_block(points.shape, cells.block_limit), true};
  const BandInput band = BandInput::of(geometry, points, cells.classes);
  Grid grid = constant_grid(cells.type, 0);
  grid.last = uint64_t(band.band.high);
  CodedLayer offsets = code_point_offsets(grid, points, statistics, effort, workers).value();
  return assemble(*this, cells, grid, {}, code_values(*this, {band}, cells), {},
                  std::move(offsets));
}

}  // namespace bpk
