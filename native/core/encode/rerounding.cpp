#include "encode/rerounding.hpp"

#include <cmath>

#include "decode/synthesis.hpp"
#include "encode/device.hpp"
#include "encode/responses.hpp"
#include "kernels/kernels.hpp"

namespace bpk {
namespace {

constexpr int16_t kHoleError = 1 << 14;  // no ripple brings it near the bound
constexpr double kCorrectionBits = 6;
constexpr int kMaxTotal = 127;     // of the neighbours' sizes
constexpr int64_t kMaxReach = 31;  // cells, along any axis; the kernel's sums then fit
// With fewer across an axis, the responses along it would outweigh the part.
constexpr int64_t kFewestLines = 32;
constexpr int64_t kTaskTiles = 4;

int64_t touched_cells(const std::array<Halvings, 4>& halvings) {
  int64_t cells = 1;
  for (const Halvings& it : halvings) {
    if (Responses::reach_of(it) > kMaxReach) return INT64_MAX;
    cells *= 2 * Responses::reach_of(it) + 1;
  }
  return cells;
}

void measure_errors(const Pyramid& pyramid, const std::vector<RoundedBand>& bands,
                    const WaveletTarget& target, Cells<int16_t> errors, Workers& workers) {
  const Box all = whole(pyramid.shape());
  const auto scale = float(kBoundUnits / target.bound);
  if (Device* const device = errors.device) {
    std::vector<Array<int32_t>> shared;
    for (const RoundedBand& it : bands) shared.push_back(it.values);
    const Array<int32_t> decoded = device->synthesise(pyramid, std::move(shared));
    // In dense slabs, so that the wanted points take little memory.
    Index slab = all.stop;
    int64_t& outer =
        *std::find_if(slab.begin(), slab.begin() + kY, [](int64_t it) { return it > 1; });
    outer = ceil_div(outer, 4);
    for (const Box& piece : cut(all, slab))
      device->scale_errors(decoded.window(piece), target.points_in(piece),
                           target.holes.window(piece), scale, kHoleError, errors.window(piece));
    return;
  }
  std::vector<Index> shapes;
  for (const RoundedBand& it : bands) shapes.push_back(it.values.shape);
  std::vector<Array<int32_t>> restored = empty_bands(shapes);
  workers.each(int64_t(bands.size()), [&](int64_t number) {
    const size_t band = size_t(number);
    copy_cells(bands[band].values, restored[band], 4);
    kernels().restore_coefficients(restored[band], pyramid.leaves()[band].quantiser);
  });
  const Synthesis synthesis = Synthesis::of(pyramid, std::move(restored), all, workers);
  workers.each(split(all, {1, 2, 2, 2}, kTaskCells / 4), [&](const Box& piece) {
    const auto decoded = Array<int32_t>::empty(piece.shape());
    synthesis.merge(piece, decoded);
    kernels().scale_errors(decoded, target.points_in(piece), target.holes.window(piece), scale,
                           kHoleError, errors.window(piece));
  });
}

class BandRerounder {
 public:
  BandRerounder(const RoundedBand& band, const std::array<Halvings, 4>& halvings, int32_t height,
                Cells<int16_t> errors)
      : band_(band),
        errors_(errors),
        height_(height),
        along_z_(errors.shape[kZ], halvings[kZ]),
        along_y_(errors.shape[kY], halvings[kY]),
        along_x_(errors.shape[kX], halvings[kX]) {
    const int neighbours = neighbours_in(band.values.shape);
    const double misses_per_bit = (kMissedError - kSafeError) / kCorrectionBits;
    for (int total = 0; total <= kMaxTotal; ++total)
      step_costs_.push_back(int32_t(bits_for_step(total, neighbours) * misses_per_bit));
  }

  void run(Workers& workers) const {
    if (errors_.device)
      return errors_.device->reround(band_, {along_z_, along_y_, along_x_, height_, step_costs_},
                                     errors_);
    std::vector<Box> turns[8];
    for (const Box& tile : cut(whole(band_.values.shape), kReroundedTile)) {
      int64_t turn = 0;
      for (int axis : {kZ, kY, kX}) turn = 2 * turn + tile.start[axis] / kReroundedTile[axis] % 2;
      turns[turn].push_back(tile);
    }
    Workers alone;
    for (const std::vector<Box>& tiles : turns) {
      const auto count = int64_t(tiles.size());
      (errors_.size() < kTaskCells ? alone : workers)
          .each(ceil_div(count, kTaskTiles), [&](int64_t task) {
            for (int64_t n = task * kTaskTiles; n < std::min((task + 1) * kTaskTiles, count); ++n)
              run(tiles[size_t(n)]);
          });
    }
  }

 private:
  void run(const Box& tile) const {
    const int64_t first = tile.start[kX], width = tile.stop[kX] - first;
    uint8_t marks[kReroundedTile[kX] + 7] = {};
    each_row(tile.shape(), [&](int64_t, int64_t dz, int64_t dy) {
      const int64_t b = tile.start[kBatch], z = tile.start[kZ] + dz, y = tile.start[kY] + dy;
      int32_t* row = band_.values.row(b, z, y) + first;
      int8_t* rests = band_.rests.row(b, z, y) + first;
      for (int64_t x = 0, stop = width; x < stop; ++x) {
        const int8_t far = int8_t(row[x]) ? kFarRest : kFarRestOfZero;
        marks[x] = (rests[x] > far) | (rests[x] < int8_t(-far));
      }
      each_marked(marks, width, [&](int64_t x) {
        const int move = rests[x] > 0 ? 1 : -1;
        // The band keeps its range.
        if (row[x] != band_.ends[move > 0] && pays({b, z, y, first + x}, move))
          row[x] += move, rests[x] = int8_t(rests[x] - move * (1 << kRestBits));
      });
    });
  }

  // If so, the errors are changed.
  bool pays(const Index& at, int move) const {
    const int32_t value = band_.values.row(at[kBatch], at[kZ], at[kY])[at[kX]];
    const bool shrinks = value * move < 0;
    const Ripple ripple = ripple_of(at, move);
    const int64_t misses = kernels().added_misses(ripple, kSafeError, kMissedError);
    if (!shrinks && misses >= 0) return false;
    const int32_t cost = step_costs_[size_t(total_around(at))];
    if (misses + (shrinks ? -cost : cost) >= 0) return false;
    kernels().add_ripple(ripple);
    return true;
  }

  int64_t total_around(const Index& at) const {
    const auto [b, z, y, x] = at;
    const Cells<int32_t>& values = band_.values;
    const int left = x > 0, right = x + 1 < values.shape[kX];
    int64_t total = -std::abs(values.row(b, z, y)[x]);
    for (int64_t plane = z - (z > 0); plane < std::min(z + 2, values.shape[kZ]); ++plane)
      for (int64_t line = y - (y > 0); line < std::min(y + 2, values.shape[kY]); ++line) {
        const int32_t* cell = values.row(b, plane, line) + x;
        total += std::abs(cell[-left]) + std::abs(cell[0]) + std::abs(cell[right]);
      }
    return std::clamp<int64_t>(total, 0, kMaxTotal);
  }

  Ripple ripple_of(const Index& at, int move) const {
    const int64_t planes = along_z_.core(), rows = along_y_.core();
    const int64_t z = along_z_.centre(at[kZ]), y = along_y_.centre(at[kY]);
    const int64_t back = std::min(planes, z), up = std::min(rows, y);
    const Index shape{1, back + std::min(planes + 1, errors_.shape[kZ] - z),
                      up + std::min(rows + 1, errors_.shape[kY] - y), along_x_.width()};
    int16_t* first =
        errors_.row(at[kBatch], z - back, y - up) + along_x_.centre(at[kX]) - along_x_.reach();
    return {{first, shape, errors_.stride},
            along_z_.of(at[kZ]) + along_z_.reach() - back,
            along_y_.of(at[kY]) + along_y_.reach() - up,
            along_x_.of(at[kX]),
            move * height_};
  }

  const RoundedBand& band_;
  const Cells<int16_t> errors_;
  const int32_t height_;  // of a step, in the errors' units
  const Responses along_z_, along_y_, along_x_;
  std::vector<int32_t> step_costs_;  // as the kernel counts misses
};

}  // namespace

void reround(const Pyramid& pyramid, std::vector<RoundedBand>& bands, const WaveletTarget& target,
             const Rerounding& effort, Workers& workers) {
  const Index& shape = pyramid.shape();
  if (kFewestLines * std::max({shape[kZ], shape[kY], shape[kX]}) > cell_count(shape)) return;
  const std::vector<std::array<Halvings, 4>> halvings = halvings_of(pyramid);
  std::vector<size_t> chosen;  // the coarsest first, since finer ones can make up for them
  int64_t margin = 0;          // for the ripples at the ends of a row
  for (size_t band = bands.size() - 1; band--;)
    if (bands[band].ends[0] < bands[band].ends[1] &&
        touched_cells(halvings[band]) <= effort.most_cells) {
      chosen.push_back(band);
      margin = std::max(margin, Responses::reach_of(halvings[band][kX]));
    }
  Index padded = shape;
  padded[kX] += 2 * margin + kRippleLanes;
  Device* const device = bands[0].values.device;
  const auto memory = device ? zeros_on<int16_t>(device, padded) : Array<int16_t>::empty(padded);
  const int64_t cells = device ? 0 : memory.size(), share = workers.task_cells(cells);
  workers.each(ceil_div(cells, share), [&](int64_t task) {
    std::fill_n(memory.data + task * share, std::min(share, cells - task * share), 0);
  });
  const Cells<int16_t> errors{memory.data + margin, shape, memory.stride, memory.device};
  for (int pass = 0; pass < effort.passes; ++pass) {
    measure_errors(pyramid, bands, target, errors, workers);
    for (size_t band : chosen) {
      const double height = pyramid.leaves()[band].quantiser.step * (kBoundUnits / target.bound);
      if (height < 1 << 12)
        BandRerounder(bands[band], halvings[band], int32_t(height), errors).run(workers);
    }
  }
}

}  // namespace bpk
