// The wavelet both ways, and the rounding of its coefficients.
#include <utility>

#include "cuda_device.hpp"
#include "encode/responses.hpp"

namespace bpk::gpu {
namespace {

constexpr int64_t kBusyWarps = 1024;  // for each part in hand, which then fill a large GPU

// A band, or what has been merged so far.
struct Half {
  Array<int32_t> cells;
  Quantiser quantiser{};
};

class Lifter {
 public:
  Lifter(Device& device, Queue& queue, bool is_linear)
      : device_(device), queue_(queue), is_linear_(is_linear) {}

  void analyse(const Pyramid& pyramid, Array<int32_t> values, std::vector<Array<int32_t>>& bands) {
    for (size_t level = 0; level < pyramid.levels().size(); ++level) {
      Array<int32_t> halves[8] = {std::move(values)};
      AxisSet done = 0;
      for (int axis : {kX, kY, kZ}) {
        if (!(pyramid.levels()[level].axes & axis_bit(axis))) continue;
        for (AxisSet parity : parities(done))
          split(halves[parity], halves[parity | axis_bit(axis)], axis);
        done |= axis_bit(axis);
      }
      values = std::move(halves[0]);
      for (const Pyramid::Detail& detail : pyramid.details(level))
        detail.branch ? analyse(*detail.branch, std::move(halves[detail.parity]), bands)
                      : bands.push_back(std::move(halves[detail.parity]));
    }
    bands.push_back(std::move(values));
  }

  // Takes the pyramid's bands off the end of the list.
  Half synthesise(const Pyramid& pyramid, std::vector<Half>& bands) {
    const auto pop = [&bands] {
      Half band = std::move(bands.back());
      return bands.pop_back(), band;
    };
    Half low = pop();
    for (size_t level = pyramid.levels().size(); level--;) {
      Half halves[8] = {std::move(low)};
      const auto& details = pyramid.details(level);
      for (auto it = details.rbegin(); it != details.rend(); ++it)
        halves[it->parity] = it->branch ? synthesise(*it->branch, bands) : pop();
      AxisSet left = pyramid.levels()[level].axes;
      for (int axis : {kZ, kY, kX}) {
        if (!(left & axis_bit(axis))) continue;
        for (AxisSet parity : parities(left ^= axis_bit(axis)))
          merge(halves[parity], std::move(halves[parity | axis_bit(axis)]), axis);
      }
      low = std::move(halves[0]);
    }
    return low;
  }

 private:
  // The whole becomes the low half, and the other way round.
  void split(Array<int32_t>& low, Array<int32_t>& high, int axis) {
    const Array<int32_t> values = std::move(low);
    low = empty_on<int32_t>(&device_, half_shape(values.shape, axis_bit(axis), 0));
    high = empty_on<int32_t>(&device_, half_shape(values.shape, axis_bit(axis), axis_bit(axis)));
    launch("split", values, {low}, {high}, axis);
  }

  void merge(Half& low, Half high, int axis) {
    Index shape = low.cells.shape;
    shape[axis] += high.cells.shape[axis];
    const auto values = empty_on<int32_t>(&device_, shape);
    launch("merge", values, low, high, axis);
    low = {values};
  }

  void launch(std::string_view function, Cells<int32_t> values, const Half& low, const Half& high,
              int axis) {
    const int64_t length = values.shape[axis], inner = values.stride[axis];
    require(is_linear_ || length > 4, "an axis is too short for the device's wavelet");
    const int pairs = inner == 1 ? 2 : 8;
    const int64_t runs = values.size() / length * ceil_div(length, 2 * pairs);
    queue_.launch_graph(function, {pairs, inner == 1, is_linear_}, ceil_div(runs, jobs::kThreads),
                        jobs::kThreads, {values.data, low.cells.data, high.cells.data},
                        {runs, length, inner, low.quantiser.step, low.quantiser.bias,
                         high.quantiser.step, high.quantiser.bias});
  }

  Device& device_;
  Queue& queue_;
  const bool is_linear_;
};

}  // namespace

std::vector<Array<int32_t>> CudaDevice::analyse(const Pyramid& pyramid, Array<int32_t> values) {
  const auto lock = queue_.enter();
  std::vector<Array<int32_t>> bands;
  Lifter(*this, queue_, pyramid.is_linear()).analyse(pyramid, std::move(values), bands);
  return bands;
}

Array<int32_t> CudaDevice::synthesise(const Pyramid& pyramid, std::vector<Array<int32_t>> bands) {
  const auto lock = queue_.enter();
  std::vector<Half> halves;
  for (Array<int32_t>& band : bands)
    halves.push_back({std::move(band), pyramid.leaves()[halves.size()].quantiser});
  return Lifter(*this, queue_, pyramid.is_linear()).synthesise(pyramid, halves).cells;
}

void CudaDevice::inpaint(Cells<int32_t> values, Holes holes) {
  const auto lock = queue_.enter();
  const int64_t planes = values.shape[kBatch] * values.shape[kZ];
  std::vector<jobs::Level> levels{
      {nullptr, jobs::Word(values.shape[kY]), jobs::Word(values.shape[kX])}};
  std::vector<Array<jobs::Known>> memory;
  while (levels.back().height * levels.back().width > 1) {
    const jobs::Word height = (levels.back().height + 1) / 2, width = (levels.back().width + 1) / 2;
    memory.push_back(empty_on<jobs::Known>(this, {1, planes, height, width}));
    levels.push_back({memory.back().data, height, width});
  }
  const auto blends = empty_on<float>(this, {1, 1, planes, ceil_div(values.shape[kX], 2)});
  const auto launch = [&](std::string_view function, size_t fine, int64_t groups) {
    queue_.launch("inpaint", function, kWords, groups,
                  jobs::Inpaint{values.data, holes.data, jobs::Word(planes), levels[fine],
                                levels[fine + 1], levels.back().cells, blends.data});
  };
  const auto groups = [&](size_t level) {
    return groups_for(planes * levels[level].height * levels[level].width, jobs::kThreads, 1 << 14);
  };
  for (size_t fine = 0; fine + 1 < levels.size(); ++fine) launch("shrink", fine, groups(fine + 1));
  for (size_t fine = levels.size() - 1; fine--;) {
    launch("enlarge", fine, groups(fine));
    if (fine) launch("relax", fine, planes);
  }
}

std::array<int32_t, 2> CudaDevice::quantise_coefficients(Cells<int32_t> band, int32_t step,
                                                         float rounding, Cells<int8_t> rests) {
  const auto lock = queue_.enter();
  const int64_t groups = groups_for(band.size());
  const jobs::Round job{
      band.data,          rests.data, jobs::Word(band.size()),
      1.0f / float(step), rounding,   queue_.stage<jobs::WordEnds>(size_t(groups))};
  queue_.launch("coefficients", "round_band", kWords, groups, job);
  queue_.wait();
  return ends_of(job.results, groups, 0);
}

void CudaDevice::drop_ones(Cells<int32_t> band, Cells<int8_t> rests,
                           const std::vector<int8_t>& least) {
  const auto lock = queue_.enter();
  const auto drops = zeros_on<jobs::Word>(this, {1, 1, 1, ceil_div(band.size(), 32)});
  jobs::DropOnes job{band.data, rests.data, drops.data, shape_of(band.shape), {}};
  static_assert(26 * kMaxCountedSize < sizeof job.least);
  std::copy(least.begin(), least.end(), job.least);
  queue_.launch("coefficients", "find_costly_ones", kWords,
                ceil_div(band.size(), jobs::kThreads * jobs::kAtOnce), job);
  queue_.launch("coefficients", "drop_ones", kWords, ceil_div(drops.size(), jobs::kThreads), job);
}

void CudaDevice::scale_errors(Cells<const int32_t> decoded, Cells<const int32_t> wanted,
                              Holes holes, float scale, int16_t most, Cells<int16_t> errors) {
  const auto lock = queue_.enter();
  queue_.launch("coefficients", "scale_errors", kWords, groups_for(errors.size()),
                jobs::ScaleErrors{decoded.data, wanted.data, holes.data, jobs::Word(errors.size()),
                                  jobs::Word(errors.shape[kX]), jobs::Word(errors.stride[kY]),
                                  scale, most, errors.data});
}

void CudaDevice::reround(const RoundedBand& band, const Ripples& ripples, Cells<int16_t> errors) {
  static_assert(kReroundedTile[kZ] * kReroundedTile[kY] <= 64 && kReroundedTile[kX] == kLanes);
  const auto lock = queue_.enter();
  std::vector<int16_t> weights;
  for (const Responses* it : {&ripples.along_z, &ripples.along_y, &ripples.along_x})
    weights.insert(weights.end(), it->weights().begin(), it->weights().end());
  const auto tables = queue_.uploaded(weights.data(), weights.size());
  const auto costs = queue_.uploaded(ripples.step_costs.data(), ripples.step_costs.size());
  auto place = [next = tables.get()](const Responses& it) mutable {
    return jobs::Responses{std::exchange(next, next + it.weights().size()),
                           int(it.centre(1) - it.centre(0)),
                           int(it.centre(0)),
                           int(it.reach()),
                           int(it.core()),
                           int(it.width())};
  };
  jobs::Reround job{band.values.data,
                    band.rests.data,
                    shape_of(band.values.shape),
                    shape_of(kReroundedTile),
                    {},
                    {},
                    {band.ends[0], band.ends[1]},
                    errors.data,
                    shape_of(errors.shape),
                    jobs::Word(errors.stride[kY]),
                    place(ripples.along_z),
                    place(ripples.along_y),
                    place(ripples.along_x),
                    ripples.height,
                    kFarRest,
                    kFarRestOfZero,
                    kSafeError,
                    kMissedError,
                    costs.get(),
                    int(ripples.step_costs.size()) - 1,
                    0};
  for (int turn = 0; turn < 8; ++turn) {
    const Index first{0, turn >> 2, turn >> 1 & 1, turn & 1};
    Index tiles = Tiling(band.values.shape, kReroundedTile).count;
    for (int axis : {kZ, kY, kX}) tiles[axis] = (tiles[axis] + !first[axis]) / 2;
    job.first_tile = shape_of(first), job.tiles = shape_of(tiles);
    // Warps that look ahead waste their work after each move, so only idle processors get them.
    job.warps = jobs::Word(std::clamp<int64_t>(kBusyWarps / std::max<int64_t>(cell_count(tiles), 1),
                                               2, jobs::kReroundingWarps));
    queue_.launch("coefficients", "reround", kWords, cell_count(tiles), job, job.warps * kLanes);
  }
}

}  // namespace bpk::gpu
