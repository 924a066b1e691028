#include "base/workers.hpp"
#include "kernels/kernels.hpp"

#include <cmath>
#include <utility>

namespace bpk::BOUNDPACK_ISA {
namespace {

constexpr int kSixteenths[] = {16, 15, 14, 13, 12, 10, 8};  // of the widest step
constexpr int64_t kCostedPairs = 1 << 13;
constexpr int kBatch = 64;  // cells whose memory is asked for before any is read

template <class Bits>
int64_t draw(Cells<const void> values, Cells<const uint8_t> holes, int64_t count, Bits* cells,
             Bits* neighbours) {
  const Index& shape = values.shape;
  const uint64_t total = shape[0] * shape[1] * shape[2] * shape[3];
  const Cells<const Bits> typed{static_cast<const Bits*>(values.data), shape, values.stride};
  const bool all = total <= uint64_t(count);
  const bool is_dense =
      values.stride == c_strides(shape) && (!holes || holes.stride == values.stride);
  int64_t found = 0;
  for (int64_t first = 0, stop = all ? total : count; first < stop; first += kBatch) {
    const int batch = int(std::min<int64_t>(kBatch, stop - first));
    const Bits* cell[kBatch];
    const uint8_t* hole[kBatch];
    int next[kBatch];
    for (int i = 0; i < batch; ++i) {
      uint32_t place =
          uint32_t(all ? first + i : uint32_t((first + i + 1) * 0x9E3779B9) * total >> 32);
      uint32_t at[4] = {0, 0, place / uint32_t(shape[3]), place % uint32_t(shape[3])};
      place = is_dense ? 0 : at[2];
      for (int axis = 2; !is_dense && axis > 0; --axis)
        at[axis] = place % uint32_t(shape[axis]), place /= uint32_t(shape[axis]);
      cell[i] = typed.row(place, at[1], at[2]) + at[3];
      hole[i] = holes ? holes.row(place, at[1], at[2]) + at[3] : nullptr;
      next[i] = at[3] + 1 < shape[3];
      __builtin_prefetch(cell[i]), __builtin_prefetch(hole[i]);
    }
    for (int i = 0; i < batch; ++i) {
      if (hole[i] && hole[i][0]) continue;
      cells[found] = cell[i][0];
      neighbours[found++] = cell[i][hole[i] && hole[i][next[i]] ? 0 : next[i]];
    }
  }
  return found;
}

// Never negative. A multiplication is much faster than a division, and exact for these sizes.
int64_t modulo(int64_t number, int64_t step, double inverse) {
  return number - int64_t(__builtin_floor((double(number) + 0.5) * inverse)) * step;
}

// About 64 times the bits that it costs to have so many edges between two neighbours.
int64_t cost_of(int64_t edges) {
  const int octave = bit_length(edges + 1) - 1;
  return edges ? 64 * octave + ((edges + 1) << 6 >> octave) : 0;
}

class Search {
 public:
  Search(const double* heights, const double* neighbours, const uint8_t* free, int64_t count,
         const Demands& demands)
      : demands_(demands),
        widest_(2 * demands.reach + demands.whole),
        lowest_(unit_of(demands.lowest)),
        highest_(unit_of(demands.highest)),
        near_lowest_(widest_ + 2),
        near_highest_(widest_ + 2) {
    units_.reserve(count), pairs_.reserve(kCostedPairs);
    double remainder = 0;
    int64_t at_lowest = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t unit = unit_of(heights[i]);
      if (i < kCostedPairs) {
        const int64_t other = unit_of(neighbours[i]);
        if (other != unit) pairs_.push_back({std::min(unit, other), std::abs(unit - other)});
      }
      if (!free[i]) continue;
      remainder += heights[i] - double(unit);
      at_lowest += unit == lowest_;
      if (unit == lowest_) continue;
      units_.push_back(unit);
      if (unit - lowest_ <= widest_) ++near_lowest_[unit - lowest_ + 1];
      if (highest_ - unit <= widest_) ++near_highest_[highest_ - unit + 1];
    }
    remainder_ = remainder, at_lowest_ = at_lowest, cells_ = at_lowest + int64_t(units_.size());
    near_lowest_[1] += at_lowest;
    if (highest_ - lowest_ <= widest_) near_highest_[highest_ - lowest_ + 1] += at_lowest;
    for (int64_t distance = 1; distance < widest_ + 2; ++distance) {
      near_lowest_[distance] += near_lowest_[distance - 1];
      near_highest_[distance] += near_highest_[distance - 1];
    }
  }

  std::optional<Placement> cheapest() {
    int64_t before = 0;
    for (const int sixteenths : kSixteenths) {
      const int64_t step = widest_ * sixteenths / 16;
      if (step <= demands_.whole) break;
      if (step != std::exchange(before, step) && !weigh(step)) break;
    }
    return best_;
  }

 private:
  int64_t unit_of(double height) const {
    const double clamped = std::min(std::max(height, demands_.lowest), demands_.highest);
    return int64_t(__builtin_floor(clamped + 0.5 * demands_.whole));
  }

  // For each place of the edges.
  std::vector<int64_t> costs(int64_t step) const {
    const double inverse = 1.0 / double(step);
    std::vector<int64_t> changes(2 * step);
    int64_t everywhere = 0;
    for (const auto& [start, length] : pairs_) {
      const int64_t edges = int64_t((double(length) + 0.5) * inverse), fewer = cost_of(edges);
      const int64_t first = modulo(start + 1, step, inverse), more = cost_of(edges + 1) - fewer;
      everywhere += fewer;
      changes[first] += more, changes[first + length - edges * step] -= more;
    }
    changes[0] += everywhere, changes[step] -= everywhere;
    for (int64_t edge = 1; edge < 2 * step; ++edge) changes[edge] += changes[edge - 1];
    for (int64_t edge = 0; edge < step; ++edge) changes[edge] += changes[edge + step];
    changes.resize(step);
    return changes;
  }

  // Tries every place of the edges. False if none is cheap enough, as no shorter step will be.
  bool weigh(int64_t step) {
    const std::vector<int64_t> cost = costs(step);
    if (best_ && *std::min_element(cost.begin(), cost.end()) >= best_->cost) return false;
    const double inverse = 1.0 / double(step);
    std::vector<int64_t> counts(step);
    counts[modulo(lowest_, step, inverse)] = at_lowest_;
    for (const int64_t unit : units_) ++counts[modulo(unit, step, inverse)];
    int64_t above_edges = 0;  // the cells' summed heights above their edges
    for (int64_t edge = 0; edge < step; ++edge) above_edges += counts[edge] * edge;
    for (int64_t edge = 0; edge < step; ++edge) {
      if (!best_ || cost[edge] <= best_->cost) try_edge(cost[edge], step, edge, above_edges);
      above_edges += counts[edge] * step - cells_;
    }
    return true;
  }

  void try_edge(int64_t cost, int64_t step, int64_t edge, int64_t above_edges) {
    const auto& [lowest, highest, anchor, reach, whole, allowed] = demands_;
    auto above_edge = [=](int64_t unit) { return modulo(unit - edge, step, 1.0 / double(step)); };
    int64_t low = std::max<int64_t>(step - whole - reach, 0), high = std::min(reach, step - whole);
    if (anchor) {
      // At an end of the range, any point beyond the anchor is clamped to it.
      const int64_t unit = unit_of(*anchor), own = above_edge(unit);
      if (*anchor < highest) high = std::min(high, own);
      if (*anchor > lowest)
        low = std::max(low, own + (*anchor == highest && *anchor > double(unit)));
    }
    if (low > high) return;
    // The clamp draws the first and the last point in.
    const int64_t first = lowest_ - above_edge(lowest_), last = highest_ - above_edge(highest_);
    const double in_first = double(near_lowest_[first + step - lowest_]),
                 in_last = double(near_highest_[highest_ - last + 1]);
    auto error = [&](int64_t offset) {
      return double(cells_ * offset - above_edges) - remainder_ +
             in_first * std::max(demands_.lowest - double(first + offset), 0.0) -
             in_last * std::max(double(last + offset) - demands_.highest, 0.0);
    };
    if (error(low) > allowed || error(high) < -allowed) return;
    while (high - low > 1) (error((low + high) / 2) < 0 ? low : high) = (low + high) / 2;
    const int64_t offset = std::fabs(error(low)) <= std::fabs(error(high)) ? low : high;
    const double size = std::fabs(error(offset));
    if (size <= allowed && (!best_ || cost < best_->cost || size < best_error_))
      best_ = {cost, step, edge, offset}, best_error_ = size;
  }

  const Demands& demands_;
  const int64_t widest_, lowest_, highest_;
  // How many cells lie fewer than so many units from an end.
  std::vector<int64_t> near_lowest_, near_highest_;
  std::vector<int64_t> units_;  // but for those at the lowest, which are most of a dry field
  int64_t at_lowest_, cells_;
  std::vector<std::array<int64_t, 2>> pairs_;  // the lower unit, and the distance
  double remainder_ = 0;                       // of the heights, beyond their units
  std::optional<Placement> best_;
  double best_error_ = 0;
};

}  // namespace

int64_t draw_pairs(int size, Cells<const void> values, Cells<const uint8_t> holes, int64_t count,
                   void* cells, void* neighbours) {
  auto run = [&](auto bits) {
    using Bits = decltype(bits);
    return draw(values, holes, count, static_cast<Bits*>(cells), static_cast<Bits*>(neighbours));
  };
  return size == 1   ? run(uint8_t())
         : size == 2 ? run(uint16_t())
         : size == 4 ? run(uint32_t())
                     : run(uint64_t());
}

std::optional<Placement> place_lattice(const double* heights, const double* neighbours,
                                       const uint8_t* free, int64_t count, const Demands& demands) {
  const DefaultRounding rounding;
  return Search(heights, neighbours, free, count, demands).cheapest();
}

}  // namespace bpk::BOUNDPACK_ISA
