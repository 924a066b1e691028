#include "encode/rate_distortion.hpp"

#include "encode/arithmetic.hpp"
#include "encode/device.hpp"

namespace bpk {

int neighbours_in(const Index& shape) {
  int cells = 1;
  for (int axis : {kZ, kY, kX}) cells *= shape[axis] > 1 ? 3 : 1;
  return cells - 1;
}

// Sizes are taken to be geometric, with the neighbours' mean.
double bits_for_step(int total, int neighbours) {
  const double mean = (total + 0.15) / std::max(neighbours, 1);
  return rough_log2((1 + mean) / mean);
}

void drop_costly_ones(RoundedBand& band, double rate_weight) {
  const int neighbours = neighbours_in(band.values.shape);
  std::vector<int8_t> least;
  for (int total = 0; total <= kMaxCountedSize * neighbours; ++total) {
    const double rest = rate_weight * bits_for_step(total, neighbours) - 0.5;
    least.push_back(int8_t(std::min(rest, 0.5) * (1 << kRestBits)));
  }
  Device* const device = band.values.device;
  device ? device->drop_ones(band.values, band.rests, least)
         : kernels().drop_ones(band.values, band.rests, least.data());
  // A band of nothing but zeros needs no blocks.
  if (band.ends[0] < -1 || band.ends[1] > 1) return;
  const Extremes ends = find_extremes({'i', 4}, band.values, {}).value();
  band.ends = {int32_t(ends.lowest), int32_t(ends.highest)};
}

}  // namespace bpk
