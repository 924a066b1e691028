#include "image/gpu_plan.hpp"

#include <algorithm>

#include "base/boxes.hpp"

namespace bpk::image {

GpuPlan::GpuPlan(const Stream& stream, Crop crop, const GpuLimits& limits)
    : stream_(stream), crop_(crop), facts_(stream, crop), tiles_(stream.tiles_of(crop).area()) {
  require(limits.buffer_bytes <= int64_t(1) << 31, "kernels reach at most 2 GiB of a buffer");
  const int64_t tile_bytes = int64_t(4) * facts_.work_words;
  if (std::max(tile_bytes, 4 * count_gpu_words(stream, crop)) <= limits.buffer_bytes)
    batch_tiles_ = std::clamp<int64_t>(
        std::min(limits.work_bytes, limits.buffer_bytes) / tile_bytes, 1, tiles_);
  // A step has a trip for each row of a lane, and at most one for each output of the ARM's layers.
  const int trips = 4 + facts_.strip_rows / facts_.lanes +
                    facts_.arm_depth * (2 + facts_.contexts + facts_.features);
  most_steps_ = int(std::clamp<int64_t>(limits.trips / 2 / trips, 1, 1 << 20));
}

int64_t GpuPlan::batches() const { return fits() ? ceil_div(tiles_, batch_tiles_) : 0; }

std::vector<GpuLaunch> GpuPlan::launches(int64_t batch,
                                         const std::vector<PixelTarget>& targets) const {
  require(batch >= 0 && batch < batches(), "there is no such batch");
  const int64_t first_tile = batch * batch_tiles_;
  const int64_t tiles = std::min(batch_tiles_, tiles_ - first_tile);
  const Size size = stream_.form.size;
  std::vector<GpuLaunch> launches;
  const auto add = [&](const char* kernel, int64_t groups, std::initializer_list<int64_t> given) {
    launches.push_back({kernel, -1, tiles * groups, {uint32_t(first_tile)}});
    for (const int64_t it : given) launches.back().arguments.push_back(uint32_t(it));
  };
  const auto groups_at = [&](int level) { return ceil_div(size.at(level).area(), kGroupCells); };

  for (int grid = 0; grid < kGrids; ++grid) {
    const int level = kGridLevels[grid];
    const bool featured = stream_.model.has_features(level);
    if (featured) add("features", groups_at(level + 1), {level});
    const auto [height, width] = size.at(level);
    const int steps = width + kSlope * (std::min(height, facts_.strip_rows) - 1);
    for (int first = 0; first < steps; first += most_steps_) {
      const int stop = std::min(first + most_steps_, steps);
      const bool last = grid == kGrids - 1 && stop == steps;
      add(facts_.strip_rows <= kUsualStripRows ? "latents" : "tall_latents", facts_.strips,
          {grid, height, width, facts_.grids_at[grid], featured, first, stop, last});
    }
  }
  for (int level = kLevels - 2; level >= 0; --level)
    add("rows", groups_at(level), {level}), add("columns", groups_at(level), {level});
  add("synthesis", groups_at(0), {0});
  for (int turn = 0; turn < facts_.refinements; ++turn) add("refine", groups_at(0), {turn});
  for (const PixelTarget& it : targets) {
    add("pixels", groups_at(0),
        {0, it.channels, it.offset, it.row_stride, it.column_stride, it.channel_stride, it.size});
    launches.back().target = int(&it - targets.data());
  }
  return launches;
}

}  // namespace bpk::image
