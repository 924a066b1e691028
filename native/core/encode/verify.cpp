// The half of Quantised that decodes again, and holds the result to the limits.
#include "encode/arithmetic.hpp"
#include "encode/exact_sum.hpp"
#include "encode/quantise.hpp"
#include "kernels/kernels.hpp"

namespace bpk {
namespace {

constexpr double kHuge = 1e300;

// Errors are scaled by this power of two to about one, where their squares neither overflow nor
// vanish.
int scale_of_errors(const Grid& grid, double bound) {
  Exact typical = Exact(grid.step).scaled(grid.exponent);
  if (!grid.last || grid.has_signs())
    typical =
        std::max(from_pattern(grid.lowest, grid).abs(), from_pattern(grid.highest, grid).abs())
            .exact();
  if (!typical) typical = bound ? bound : 1;
  return std::clamp(-typical.floor_log2(), -1022, 1022);
}

// Huge if any piece's sum has overflowed.
double total(const std::vector<Findings>& pieces, double Findings::* sum) {
  std::vector<double> sums;
  for (const Findings& it : pieces) sums.push_back(std::abs(it.*sum) < kHuge ? it.*sum : kHuge);
  return exact_sum(sums);
}

void sort_keys(std::vector<uint64_t>& keys) {
  if (!std::is_sorted(keys.begin(), keys.end())) radix_sort(keys);
}

std::vector<uint64_t> sorted_corrections(const std::vector<Findings>& pieces) {
  size_t count = 0;
  for (const Findings& it : pieces) count += it.corrections.size();
  std::vector<uint64_t> all;
  all.reserve(count);
  for (const Findings& it : pieces)
    all.insert(all.end(), it.corrections.begin(), it.corrections.end());
  sort_keys(all);
  return all;
}

std::vector<BoundViolations::Patch> sorted_patches(const std::vector<Findings>& pieces) {
  // Tiles make each axis less than twice as long, so a part's places fit 32 bits.
  std::vector<uint64_t> keys;
  Numbers amounts;
  for (const Findings& it : pieces)
    for (size_t at = 0; at < it.patches.size(); at += 2) {
      keys.push_back(uint64_t(it.patches[at]) << 32 | amounts.size());
      amounts.push_back(it.patches[at + 1]);
    }
  sort_keys(keys);
  std::vector<BoundViolations::Patch> all;
  all.reserve(keys.size());
  for (uint64_t key : keys) all.push_back({int64_t(key >> 32), amounts[uint32_t(key)]});
  return all;
}

}  // namespace

void Quantised::synthesise() {
  std::vector<Array<int32_t>> bands;
  for (BandInput& it : bands_) bands.push_back(std::move(it.values));
  bands_.clear();
  if (Device* const device = cells_.values.device)
    return void(synthesised_ = device->synthesise(*pyramid_, std::move(bands)));
  workers_.each(int64_t(bands.size()), [&](int64_t number) {
    kernels().restore_coefficients(bands[size_t(number)],
                                   pyramid_->leaves()[size_t(number)].quantiser);
  });
  synthesis_ = Synthesis::of(*pyramid_, std::move(bands), whole(pyramid_->shape()), workers_);
}

BoundViolations Quantised::verify_bound(const ErrorLimits& limits) {
  if (pyramid_ && !synthesis_ && !synthesised_) synthesise();
  const Index& shape = cells_.values.shape;
  const Tiling tiles(shape, choose_block(shape, cells_.block_limit));
  const int scale = scale_of_errors(grid_, limits.bound);
  const uint64_t whole_limit = limits.limit < 0x1p64 ? uint64_t(limits.limit) : UINT64_MAX;
  std::vector<Pin> pins;
  for (const ValuePin& pin : cells_.pins) pins.push_back(pin.patterns(grid_));
  const Tolerance tolerance{limits.limit, limits.relative,  whole_limit,    std::ldexp(1.0, scale),
                            pins,         limits.unclamped, plan_.nest > 1, cells_.thresholds};

  // The sums decide bytes, so the pieces must not depend on the threads.
  const std::vector<Box> boxes = split(whole(shape), {1, 2, 2, 2}, kTaskCells / 4);
  const auto words_in = [&](const Box& piece, Cells<int32_t> points) {
    return points ? Words<const int32_t>{points, {}, {}}
                  : words_of<const int32_t>(grid_, bands_, piece);
  };
  const auto check = [&](const Box& piece) {
    Array<int32_t> points;
    if (synthesis_) synthesis_->merge(piece, points = Array<int32_t>::empty(piece.shape()));
    return kernels().check(grid_, words_in(piece, points), cells_.values_in(piece),
                           cells_.classes.window(piece), tolerance, tiles, piece.start);
  };
  BoundViolations found;
  Device* const device = cells_.values.device;
  const std::vector<Findings> pieces =
      device ? device->check(grid_, words_in(whole(shape), synthesised_), cells_.values,
                             cells_.classes, tolerance, tiles, boxes, found.resident)
             : workers_.map(boxes, check);

  found.tile = tiles.tile;
  for (const Findings& it : pieces) {
    found.largest = std::max(found.largest, it.max_error);
    if (grid_.has_signs()) found.largest_share = std::max(found.largest_share, it.max_share);
    found.moved += int64_t(it.moved);
  }
  found.root_squares = Exact(std::sqrt(total(pieces, &Findings::squares))).scaled(-scale);
  found.error_sum = Exact(total(pieces, &Findings::sum)).scaled(-scale);
  found.magnitudes = Exact(total(pieces, &Findings::magnitudes)).scaled(-scale);
  found.corrections = sorted_corrections(pieces), found.patches = sorted_patches(pieces);
  return found;
}

}  // namespace bpk
