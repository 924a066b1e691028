#include "decode/overview_output.hpp"

#include <limits>

namespace bpk {
namespace {

constexpr int kMaxOverviewLevel = 62;
constexpr int64_t kWaitingBytes = 1024;  // beside the sums

// Calls visit(index) for the start of each row of a region, in C order.
template <class Visit>
void each_row_of(const Region& region, Visit visit) {
  for (Shape index = region.start;;) {
    visit(index);
    size_t axis = std::max<size_t>(index.size(), 1) - 1;
    for (; axis && ++index[axis - 1] == region.start[axis - 1] + region.shape[axis - 1]; --axis)
      index[axis - 1] = region.start[axis - 1];
    if (!axis) return;
  }
}

int64_t row_length(const Region& region) { return region.shape.empty() ? 1 : region.shape.back(); }

int64_t place_in(const Region& region, const Shape& index) {
  int64_t place = 0;
  for (size_t axis = 0; axis < index.size(); ++axis)
    place = place * region.shape[axis] + index[axis] - region.start[axis];
  return place;
}

void add_sums(const Sums& from, const Sums& to) {
  const int64_t count = row_length(to.blocks);
  each_row_of(to.blocks, [&](const Shape& index) {
    const int64_t source = place_in(from.blocks, index), target = place_in(to.blocks, index);
    for (int64_t x = 0; x < count; ++x) {
      to.sums.data[target + x] += from.sums.data[source + x];
      to.weights.data[target + x] += from.weights.data[source + x];
      double& apart = to.apart.data[target + x];
      if (from.apart) apart = nearer_zero(apart, from.apart.data[source + x]);
    }
  });
}

template <class Real>
void write_means(const Sums& sums, int64_t first, int64_t count, char* to, int64_t stride) {
  const auto write = [&](int64_t x, char* cell) {
    const auto mean = Real(sums.shown(first + x));
    // The sign of a NaN differs among processors.
    const Real value = mean == mean ? mean : std::numeric_limits<Real>::quiet_NaN();
    std::memcpy(cell, &value, sizeof value);
  };
  if (stride == sizeof(Real))
    for (int64_t x = 0; x < count; ++x) write(x, to + x * int64_t(sizeof(Real)));
  else
    for (int64_t x = 0; x < count; ++x) write(x, to + x * stride);
}

}  // namespace

OverviewOutput::OverviewOutput(const Header& header, int level, uint64_t axes,
                               const bpk_slice* slices, const bpk_array& out)
    : shape_(header.shape) {
  require(level >= 0 && level <= kMaxOverviewLevel, "an overview's level must be from 0 to 62");
  require(size_t(bit_length(axes)) <= shape_.size(), "axes names one that the array lacks");
  require(out.size >= sizeof out, "bpk_array.size is not its size");
  if (is_complex(header.dtype))
    require(is_complex(out.dtype), "an overview of complex numbers is complex64 or complex128");
  else
    require(out.dtype == BPK_FLOAT32 || out.dtype == BPK_FLOAT64,
            "an overview of real numbers is float32 or float64");
  is_double_ = CellType::of(out.dtype).size == 8;
  Header shrunk;
  shrunk.dtype = out.dtype;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    shifts_.push_back(axes >> axis & 1 && shape_[axis] > 1 ? level : 0);
    shrunk.shape.push_back(ceil_div(shape_[axis], int64_t(1) << shifts_[axis]));
    require(!slices || slices[axis].step == 1, "an overview's slices must have the step 1");
  }
  out_ = Selection::of(shrunk, slices, out);
  Region blocks;
  for (const Side& it : out_.sides)
    blocks.start.push_back(it.start), blocks.shape.push_back(it.count);
  cells_ = cells_of(blocks);
}

Region OverviewOutput::cells_of(const Region& blocks) const {
  Region cells = blocks;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    cells.start[axis] <<= shifts_[axis];
    cells.shape[axis] = std::min(capped_product(blocks.shape[axis], int64_t(1) << shifts_[axis]),
                                 shape_[axis] - cells.start[axis]);
  }
  return cells;
}

// Its blocks, with those that reach beyond it cut off along each axis. Neighbours make the same
// cuts.
std::vector<Region> OverviewOutput::pieces_of(const Region& share) const {
  const Region blocks = blocks_of(share, shifts_), reach = cells_of(blocks);
  std::vector<Region> pieces{blocks};
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    const auto cut_off = [&](bool last) {
      for (size_t number = 0, count = pieces.size(); number < count; ++number) {
        if (pieces[number].shape[axis] == 1) continue;
        Region edge = pieces[number];
        edge.shape[axis] = 1, --pieces[number].shape[axis];
        last ? edge.start[axis] += pieces[number].shape[axis] : ++pieces[number].start[axis];
        pieces.push_back(std::move(edge));
      }
    };
    if (reach.start[axis] < share.start[axis]) cut_off(false);
    if (reach.start[axis] + reach.shape[axis] > share.start[axis] + share.shape[axis])
      cut_off(true);
  }
  return pieces;
}

void OverviewOutput::add(const Region& share, const std::vector<Sums>& sums) {
  for (const Region& piece : pieces_of(share)) {
    const Region cells = cells_of(piece);
    const int64_t all = cell_count(cells.shape), own = cell_count(intersection(cells, share).shape);
    if (own == all) {
      write(piece, sums);
      continue;
    }
    const int64_t bytes =
        int64_t(sums.size()) * (kWaitingBytes + Sums::kCellBytes * cell_count(piece.shape));
    Waiting& waiting = waiting_[piece.start];
    if (waiting.sums.empty()) waiting.cells_to_come = all, waiting_bytes_ += bytes;
    for (size_t component = 0; component < sums.size(); ++component) {
      if (waiting.sums.size() == component) waiting.sums.emplace_back(piece, true);
      add_sums(sums[component], waiting.sums[component]);
    }
    if (waiting.cells_to_come -= own) continue;
    write(piece, waiting.sums);
    waiting_.erase(piece.start), waiting_bytes_ -= bytes;
  }
}

void OverviewOutput::write(const Region& blocks, const std::vector<Sums>& sums) const {
  const int64_t count = row_length(blocks);
  const Side inner = out_.sides.empty() ? Side{} : out_.sides.back();
  each_row_of(blocks, [&](const Shape& index) {
    int64_t offset = 0, mask_offset = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      const Side& side = out_.sides[axis];
      offset += (index[axis] - side.start) * side.stride;
      mask_offset += (index[axis] - side.start) * side.mask_stride;
    }
    const int64_t place = place_in(sums[0].blocks, index);
    for (const Sums& it : sums) {
      (is_double_ ? write_means<double> : write_means<float>)(it, place, count, out_.data + offset,
                                                              inner.stride);
      offset += is_double_ ? 8 : 4;
    }
    for (int64_t x = 0; out_.mask && x < count; ++x)
      out_.mask[mask_offset + x * inner.mask_stride] = std::isnan(sums[0].shown(place + x));
  });
}

}  // namespace bpk
