#include "encode/assembly.hpp"

#include "encode/bias.hpp"
#include "encode/error_tally.hpp"
#include "encode/grids.hpp"
#include "encode/point_offsets.hpp"
#include "encode/side_layers.hpp"

namespace bpk {
namespace {

// On a device, if any layer's blocks lie there.
void join_payloads(std::initializer_list<const CodedLayer*> layers, EncodedPart& part) {
  std::vector<Array<const uint8_t>> pieces;
  for (const CodedLayer* layer : layers) {
    if (layer->resident.size()) pieces.push_back(layer->resident);
    for (const auto& words : layer->payload) {
      const Index shape{1, 1, 1, 2 * int64_t(words.size())};
      if (shape[kX])
        pieces.push_back(
            {{reinterpret_cast<const uint8_t*>(words.data()), shape, c_strides(shape)}, {}});
    }
  }
  Device* device = nullptr;
  int64_t size = 0;
  for (const auto& it : pieces) size += it.size(), device = it.device ? it.device : device;
  if (!device) {
    part.payload.reserve(size_t(size));
    for (const auto& it : pieces)
      part.payload.insert(part.payload.end(), it.data, it.data + it.size());
  } else if (pieces.size() == 1) {
    part.resident = pieces[0];
  } else {
    const auto all = empty_on<uint8_t>(device, {1, 1, 1, size});
    part.resident = {all, all.owner};
    Box place = whole({1, 1, 1, 0});
    for (const auto& it : pieces) {
      place.start[kX] = place.stop[kX], place.stop[kX] += it.size();
      copy_between(it, all.window(place), 1);
    }
  }
}

using Patch = BoundViolations::Patch;

// For cells that no check has seen.
void add_patches(const std::vector<std::pair<Index, int64_t>>& amounts, const PartCells& cells,
                 BoundViolations& found) {
  if (amounts.empty()) return;
  const Index& shape = cells.values.shape;
  if (!found.tile[kX]) found.tile = choose_block(shape, cells.block_limit);
  const Tiling tiles(shape, found.tile);
  for (const auto& [cell, amount] : amounts) {
    int64_t place = tiles.number_at(cell);
    for (int axis = 0; axis < 4; ++axis)
      place = place * tiles.tile[axis] + cell[axis] % tiles.tile[axis];
    if (amount) found.patches.push_back({place, amount});
  }
  std::sort(found.patches.begin(), found.patches.end(),
            [](const Patch& a, const Patch& b) { return a.place < b.place; });
}

void patch_spikes(const PartStatistics& statistics, const PartCells& cells,
                  BoundViolations& found) {
  const auto list_amounts = [&] {
    std::vector<std::pair<Index, int64_t>> amounts;
    for (const Index& cell : statistics.spikes()) {
      const uint64_t stand_in = statistics.palette()[size_t(statistics.spike_class() - 1)];
      amounts.emplace_back(cell, cells.type.sign_extended((statistics.pattern_at(cell) - stand_in) &
                                                          cells.type.all_bits()));
    }
    return amounts;
  };
  add_patches(probing(statistics.values.device, list_amounts), cells, found);
}

BandInput lattice_band(Array<int32_t> points, const PartCells& cells) {
  const Geometry geometry{points.shape, choose_block(points.shape, cells.block_limit), true};
  return BandInput::of(geometry, moved_to(cells.values.device, std::move(points)), cells.classes);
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
                     BoundViolations found, std::optional<CodedLayer> offsets,
                     const std::optional<Progression>& progression = {}) {
  const auto patched = int64_t(found.patches.size());
  patch_spikes(job.statistics, cells, found);
  CodedPart part;
  part.progression = progression;
  part.errors = measured_errors(found, job.statistics.counted());
  part.axes = job.axes, part.grid = grid, part.pyramid = pyramid;
  part.values = std::move(values.layer);
  CodedLayer classes;
  if (cells.classes) {
    classes = code_classes(cells, job.effort, job.workers);
    part.special = {cells.palette, job.statistics.first_is_mask(), std::move(classes.layer)};
    if (job.header.place_of(job.number).overlay)
      part.special->transparent = job.statistics.foreign_class();
  }
  CodedSparse corrections = code_corrections(found, cells.values.shape, job.effort, job.workers);
  CodedSparse patches = code_patches(found, cells.values.shape, job.effort, job.workers);
  part.corrections = std::move(corrections.list), part.patches = std::move(patches.list);
  if (offsets) part.point_offsets = std::move(offsets->layer);

  EncodedPart encoded{{}, {}, patched, std::move(part)};
  const CodedLayer none;
  join_payloads(
      {&values, &classes, &corrections.blocks, &patches.blocks, offsets ? &*offsets : &none},
      encoded);
  encoded.reframe(job.header, job.number);
  return encoded;
}

}  // namespace

void EncodedPart::reframe(const Header& header, int64_t number) {
  if (coded) {
    const Numbers bounds = group_bounds(coded->block_sizes());
    frame = coded->frame(
        header, number,
        resident ? resident.device->checksums(resident, bounds) : group_checksums(payload, bounds));
  } else {
    frame = payload.empty() ? empty_frame(number)
                            : stored_frame(header, number,
                                           cell_count(header.part_region(number).shape), payload);
  }
}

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
  return assemble(*this, quantised.cells(), grid, quantised.pyramid(), std::move(values),
                  std::move(*found), std::move(offsets));
}

EncodedPart Assembler::run_table(Array<int32_t> points, const std::vector<uint64_t>& table,
                                 const PartCells& cells, const BoundViolations& found) const {
  Grid grid = constant_grid(cells.type, 0);
  grid.last = table.size() - 1;
  return assemble(*this, cells, grid, {}, code_values(*this, {lattice_band(points, cells)}, cells),
                  found, code_point_table(grid, table, Bytes(table.size(), 1), effort, workers));
}

EncodedPart Assembler::run_progression(Array<int32_t> points, const Progression& progression,
                                       const PartCells& cells, BoundViolations found,
                                       const std::vector<Patch>& misses) const {
  const Tiling places(points.shape, {1, 1, 1, 1});
  std::vector<std::pair<Index, int64_t>> amounts;
  for (const auto [place, amount] : misses) amounts.emplace_back(places.origin(place), amount);
  add_patches(amounts, cells, found);
  const BandInput band = lattice_band(points, cells);
  Grid grid = constant_grid(cells.type, 0);
  grid.last = uint64_t(band.band.high);
  return assemble(*this, cells, grid, {}, code_values(*this, {band}, cells), std::move(found), {},
                  progression);
}

}  // namespace bpk
