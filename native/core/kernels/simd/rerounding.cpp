// The loops behind rounding a coefficient the other way: what that does to the cells' errors.
#include "kernels/kernels.hpp"
#include "shorts.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

constexpr int kSizes = 4 * kWidth;
typedef uint8_t Sizes __attribute__((vector_size(kSizes)));

// Calls visit(errors, change) for each vector of a plane's rows.
template <class Visit>
INLINE void each_change(const Ripple& ripple, int64_t z, Visit visit) {
  const Cells<int16_t>& errors = ripple.errors;
  const Shorts in_plane = shorts(int16_t(ripple.height * ripple.along_z[z] >> (kResponseBits - 2)));
  for (int64_t x = 0; x < errors.shape[kX]; x += kShorts) {
    const Shorts along_x = scaled_by(in_plane, load<Shorts>(ripple.along_x + x));
    int16_t* cells = errors.data + z * errors.stride[kZ] + x;
    for (int64_t y = 0; y < errors.shape[kY]; ++y, cells += errors.stride[kY])
      visit(cells, scaled_by(along_x, shorts(ripple.along_y[y])));
  }
}

}  // namespace

void drop_ones(Cells<int32_t> band, Cells<int8_t> all_rests, const int8_t* least) {
  // A margin of zeros gives every cell all its neighbours.
  const Index shape = band.shape;
  const int dz = shape[kZ] > 1, dy = shape[kY] > 1;
  const int64_t width = shape[kX];
  const auto padded = Array<uint8_t>::zeros(
      {shape[0], shape[kZ] + 2 * dz, shape[kY] + 2 * dy, ceil_div(width + 2, kSizes) * kSizes + 1});
  each_row(shape, [&](int64_t b, int64_t z, int64_t y) {
    const int32_t* __restrict row = band.row(b, z, y);
    uint8_t* __restrict sizes = padded.row(b, z + dz, y + dy) + 1;
    for (int64_t x = 0, stop = width; x < stop; ++x)
      sizes[x] = uint8_t(min(uint32_t(abs(row[x])), uint32_t(kMaxCountedSize)));
  });

  std::vector<uint8_t> columns(size_t(padded.shape[kX] + 8));  // the sizes summed across z and y
  std::vector<uint8_t> marks(columns.size());
  each_row(shape, [&](int64_t b, int64_t z, int64_t y) {
    const int64_t stop = width;
    const uint8_t* __restrict sizes = padded.row(b, z + dz, y + dy) + 1;
    if (!std::memchr(sizes, 1, size_t(stop))) return;
    uint8_t* __restrict sums = columns.data(), * __restrict ones = marks.data();
    for (int64_t x = 0; x < stop + 2; x += kSizes) {
      Sizes sum{};
      for (int plane = 0; plane <= 2 * dz; ++plane)
        for (int line = 0; line <= 2 * dy; ++line)
          sum += load<Sizes>(padded.row(b, z + plane, y + line) + x);
      store(sums + x, sum);
      store(ones + x, (load<Sizes>(sizes + x) == 1) & 1);
    }
    int32_t* row = band.row(b, z, y);
    int8_t* rests = all_rests.row(b, z, y);
    each_marked(ones, stop, [&](int64_t x) {
      const int32_t value = row[x], needed = least[sums[x] + sums[x + 1] + sums[x + 2] - 1];
      const int32_t dropped = value & -int32_t(value * rests[x] < needed);
      row[x] -= dropped, rests[x] = int8_t(rests[x] + dropped * (1 << kRestBits));
    });
  });
}

void scale_errors(Cells<const int32_t> decoded, Cells<const int32_t> wanted, Holes holes,
                  float scale, int16_t most, Cells<int16_t> errors) {
  each_row(errors.shape, [=](int64_t b, int64_t z, int64_t y) {
    const int32_t* __restrict got = decoded.row(b, z, y), * __restrict aim = wanted.row(b, z, y);
    const uint8_t* __restrict hole = holes.row(b, z, y);
    int16_t* __restrict row = errors.row(b, z, y);
    const int64_t width = errors.shape[kX];
    for (int64_t x = 0; x < width; ++x)
      row[x] =
          int16_t(int32_t(min(max(float(got[x] - aim[x]) * scale, float(-most)), float(most))));
    if (hole)
      for (int64_t x = 0; x < width; ++x) row[x] = hole[x] ? most : row[x];
  });
}

int64_t added_misses(const Ripple& ripple, int16_t safe, int16_t missed) {
  const Shorts low = shorts(safe), high = shorts(missed);
  const auto miss = [&](Shorts errors) { return min(max(abs(errors), low), high); };
  Ints sums{};
  for (int64_t z = 0; z < ripple.errors.shape[kZ]; ++z) {
    Shorts added{};
    each_change(ripple, z, [&](const int16_t* cells, Shorts change) {
      const Shorts errors = load<Shorts>(cells);
      added += miss(errors + change) - miss(errors);
    });
    sums += (Ints(added) >> 16) + (Ints(Uints(added) << 16) >> 16);
  }
  int32_t sum = 0;
  EACH(lane, kWidth) sum += sums[lane];
  return sum;
}

void add_ripple(const Ripple& ripple) {
  for (int64_t z = 0; z < ripple.errors.shape[kZ]; ++z)
    each_change(ripple, z,
                [](int16_t* cells, Shorts change) { store(cells, load<Shorts>(cells) + change); });
}

}  // namespace bpk::BOUNDPACK_ISA
