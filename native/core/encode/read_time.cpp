#include "encode/read_time.hpp"

namespace bpk {
namespace {

constexpr double kReadTime = 20000, kBandTime = 1500, kBlockTime = 7000;
constexpr double kWideStepTime = 80, kNarrowStepTime = 65;  // of more than 16 lanes, or fewer
constexpr double kFetchTime = 0.5, kFinishTime = 0.5, kLiftTime = 1;  // for each cell
// A wavelet's corrections lie in blocks whose size the format has fixed.
constexpr double kCorrectionsTime = 50000;

double band_time(const Geometry& band, const Index& window, double coded_share) {
  const Index block = smaller(band.block, band.shape);
  double blocks = coded_share;  // on average
  for (int axis = 0; axis < 4; ++axis) {
    const int64_t count = ceil_div(band.shape[axis], block[axis]);
    blocks *= std::min(1 + double(window[axis] - 1) / double(block[axis]), double(count));
  }
  const auto [lanes, steps] = band.schedule();
  const double step = lanes > kLanes / 2 ? kWideStepTime : kNarrowStepTime;
  return kBandTime +
         blocks * (kBlockTime + double(steps) * step + double(cell_count(block)) * kFetchTime);
}

}  // namespace

Index read_window(const AxisMap& axes, const Shape& lengths) {
  Index window{1, 1, 1, 1}, factors{1, 1, 1, 1};
  for (size_t axis = lengths.size(); axis--;) {
    const auto role = size_t(axes.roles[axis]);
    const int64_t length = std::min(lengths[axis], axes.part_shape[axis]);
    // No block spans batches, so those between cost nothing.
    window[role] += (length - 1) * (role == kBatch ? window[role] : factors[role]);
    factors[role] *= axes.part_shape[axis];
  }
  return window;
}

double lattice_read_time(const Index& shape, const Index& block, const Index& window,
                         double coded_share) {
  return kReadTime + band_time({shape, block, true}, window, coded_share) +
         double(cell_count(window)) * kFinishTime;
}

double pyramid_read_time(const Pyramid& pyramid, const Index& window, double coded_share) {
  Box box;
  for (int axis = 0; axis < 4; ++axis) {
    box.start[axis] = (pyramid.shape()[axis] - window[axis]) / 2;
    box.stop[axis] = box.start[axis] + window[axis];
  }
  double time = kReadTime + kCorrectionsTime + double(cell_count(window)) * kFinishTime;
  const std::vector<Box> windows = pyramid.band_windows(box);
  for (size_t band = 0; band < windows.size(); ++band) {
    const Index its = windows[band].shape();
    time += band_time(pyramid.leaves()[band].geometry, its, coded_share) +
            double(cell_count(its)) * kLiftTime;
  }
  return time;
}

}  // namespace bpk
