// Integer CDF 9/7 lifting along one axis, and the coefficients' quantiser.
#include "block.hpp"
#include "lanes.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

// In 2^-15, rounded so that a constant leaves no detail.
// Even steps change the odd samples, odd steps the even ones.
constexpr int32_t kLifting[4] = {-51971, -1737, 28926, 14533};
constexpr int kChunk = 1024;  // cells that are lifted while they stay in the first cache
constexpr int kReach = 2;     // pairs on each side that an output pair depends on

INLINE int32_t rounded_product(int32_t a, int32_t b) { return (a * b + 0x4000) >> 15; }
using BOUNDPACK_ISA::rounded_product;

// Moves `target` by round(sum * |factor| / 2^15), which needs no wide multiply.
template <bool kInverse, int kStep, class Lanes>
INLINE Lanes lifted(Lanes target, Lanes sum) {
  constexpr int32_t kSize = kLifting[kStep] < 0 ? -kLifting[kStep] : kLifting[kStep];
  Lanes change = (sum >> 15) * (kSize & 0x7fff) + rounded_product(sum & 0x7fff, kSize & 0x7fff);
  if (kSize >> 15) change += sum;
  return (kLifting[kStep] < 0) == kInverse ? target + change : target - change;
}

template <bool kInverse, int kStep>
INLINE void lift_run(int32_t* target, const int32_t* left, const int32_t* right, int64_t count) {
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth)
    store(target + i, lifted<kInverse, kStep>(load(target + i), load(left + i) + load(right + i)));
  for (; i < count; ++i) target[i] = lifted<kInverse, kStep>(target[i], left[i] + right[i]);
}

// Two steps on four neighbouring lines, `first` being the furthest along.
template <bool kInverse, int kStep>
INLINE void lift_twice(const int32_t* first, int32_t* second, int32_t* third, const int32_t* fourth,
                       int64_t count) {
  constexpr int kNext = kInverse ? kStep - 1 : kStep + 1;
  auto both = [&](int64_t i, auto lanes) {
    using Lanes = decltype(lanes);
    const Lanes old = load<Lanes>(third + i);
    const Lanes changed =
        lifted<kInverse, kStep>(load<Lanes>(second + i), load<Lanes>(first + i) + old);
    store(third + i, lifted<kInverse, kNext>(old, changed + load<Lanes>(fourth + i)));
    store(second + i, changed);
  };
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) both(i, Ints());
  for (; i < count; ++i) both(i, int32_t());
}

// All four steps in one sweep along the axis, each trailing the one before.
template <bool kInverse>
void lift_lines(int32_t* low, int64_t low_stride, int64_t lows, int32_t* high, int64_t high_stride,
                int64_t highs, int64_t width) {
  const int64_t length = lows + highs;
  auto line = [&](int64_t place) {
    place = place < 0 ? -place : place < length ? place : 2 * (length - 1) - place;
    return place % 2 ? high + place / 2 * high_stride : low + place / 2 * low_stride;
  };
  auto two_steps = [&](auto step, int64_t place) {
    constexpr int kNext = kInverse ? step - 1 : step + 1;
    if (place >= 2 && place < length)
      return lift_twice<kInverse, step>(line(place + 1), line(place), line(place - 1),
                                        line(place - 2), width);
    if (place >= 0 && place < length)
      lift_run<kInverse, step>(line(place), line(place - 1), line(place + 1), width);
    if (place >= 1 && place <= length)
      lift_run<kInverse, kNext>(line(place - 1), line(place - 2), line(place), width);
  };
  for (int64_t place = !kInverse; place <= length + 2; place += 2) {
    two_steps(std::integral_constant<int, kInverse ? 3 : 0>(), place);
    two_steps(std::integral_constant<int, kInverse ? 1 : 2>(), place - 2);
  }
}

INLINE int64_t mirror(int64_t place, int64_t length) {
  while (place < 0 || place >= length) place = place < 0 ? -place : 2 * (length - 1) - place;
  return place;
}

// Lifts along x. Pieces of rows, each with its mirrored or real surroundings, are laid end to end
// so that short rows too are lifted in long runs.
template <bool kInverse, class Fetch, class Deliver>
void lift_rows(const Index& shape, int64_t first_pair, int64_t end_pair, Fetch fetch,
               Deliver deliver) {
  struct Piece {
    int64_t b, z, y, first, count;
  };
  constexpr int kRoom = kChunk + 2 * kReach;
  alignas(32) int32_t even_memory[kRoom + 2 * kWidth] = {}, odd_memory[kRoom + 2 * kWidth] = {};
  int32_t *even = even_memory, *odd = odd_memory + kWidth;
  std::vector<Piece> pieces;
  int64_t used = 0;
  auto flush = [&] {
    const int64_t count = ceil_div(used, kWidth) * kWidth;
    if (kInverse) {
      lift_run<true, 3>(even, odd - 1, odd, count), lift_run<true, 2>(odd, even, even + 1, count);
      lift_run<true, 1>(even, odd - 1, odd, count), lift_run<true, 0>(odd, even, even + 1, count);
    } else {
      lift_run<false, 0>(odd, even, even + 1, count), lift_run<false, 1>(even, odd - 1, odd, count);
      lift_run<false, 2>(odd, even, even + 1, count), lift_run<false, 3>(even, odd - 1, odd, count);
    }
    used = 0;
    for (const Piece& piece : pieces) {
      deliver(piece, even + used + kReach, odd + used + kReach);
      used += piece.count + 2 * kReach;
    }
    used = 0;
    pieces.clear();
  };
  each_row(shape, [&](int64_t b, int64_t z, int64_t y) {
    for (int64_t first = first_pair; first < end_pair; first += kChunk) {
      const Piece piece{b, z, y, first, std::min<int64_t>(kChunk, end_pair - first)};
      if (used + piece.count + 2 * kReach > kRoom) flush();
      fetch(piece, even + used + kReach, odd + used + kReach);
      used += piece.count + 2 * kReach;
      pieces.push_back(piece);
    }
  });
  flush();
}

// Fetches the pairs around the first `whole` of a piece, through sample(place in the row).
template <class Piece, class Sample>
INLINE void fetch_margins(const Piece& piece, int64_t whole, int64_t length, int32_t* even,
                          int32_t* odd, Sample sample) {
  auto fetch = [&](int64_t k) {
    even[k] = sample(mirror(2 * (piece.first + k), length));
    odd[k] = sample(mirror(2 * (piece.first + k) + 1, length));
  };
  if (piece.first == 0 && 2 * whole == length && whole > kReach) {
    // The usual piece is a whole row of even length, whose mirror images are at hand.
    for (int64_t k = 1; k <= kReach; ++k) {
      even[-k] = sample(2 * k), odd[-k] = sample(2 * k - 1);
      even[whole - 1 + k] = sample(length - 2 * k), odd[whole - 1 + k] = sample(length - 2 * k - 1);
    }
    return;
  }
  for (int64_t k = -kReach; k < 0; ++k) fetch(k);
  for (int64_t k = whole; k < piece.count + kReach; ++k) fetch(k);
}

}  // namespace

void lift(Cells<int32_t> low, Cells<int32_t> high, int axis, bool inverse) {
  int64_t across = low.shape[3 - axis], width = low.shape[3];
  if (axis == 1 && low.stride[2] == width && high.stride[2] == width) width *= across, across = 1;
  for (int64_t b = 0; b < low.shape[0]; ++b)
    for (int64_t line = 0; line < across; ++line)
      for (int64_t x = 0; x < width; x += kChunk / 2)
        (inverse ? lift_lines<true>
                 : lift_lines<false>)(low.row(b, 0, 0) + line * low.stride[3 - axis] + x,
                                      low.stride[axis], low.shape[axis],
                                      high.row(b, 0, 0) + line * high.stride[3 - axis] + x,
                                      high.stride[axis], high.shape[axis],
                                      std::min<int64_t>(kChunk / 2, width - x));
}

void split_rows(Cells<const int32_t> rows, Cells<int32_t> low, Cells<int32_t> high) {
  auto whole_pairs = [&](const auto& piece) {
    return std::min(piece.count, high.shape[3] - piece.first);
  };
  lift_rows<false>(
      rows.shape, 0, low.shape[3],
      [&](const auto& piece, int32_t* __restrict even, int32_t* __restrict odd) {
        const int32_t *row = rows.row(piece.b, piece.z, piece.y), *pairs = row + 2 * piece.first;
        const int64_t whole = whole_pairs(piece);
        cover_run(
            whole,
            [=](int64_t k) {
              store(even + k, deinterleave<0>(pairs + 2 * k)),
                  store(odd + k, deinterleave<1>(pairs + 2 * k));
            },
            [=](int64_t k) { even[k] = pairs[2 * k], odd[k] = pairs[2 * k + 1]; });
        fetch_margins(piece, whole, rows.shape[3], even, odd,
                      [&](int64_t place) { return row[place]; });
      },
      [&](const auto& piece, const int32_t* even, const int32_t* odd) {
        copy_run(even, piece.count, low.row(piece.b, piece.z, piece.y) + piece.first);
        copy_run(odd, whole_pairs(piece), high.row(piece.b, piece.z, piece.y) + piece.first);
      });
}

void merge_rows(Cells<const int32_t> low, Cells<const int32_t> high, int64_t first,
                Cells<int32_t> rows) {
  const int64_t end = first + rows.shape[3];
  lift_rows<true>(
      rows.shape, first / 2, ceil_div(end, 2),
      [&](const auto& piece, int32_t* even, int32_t* odd) {
        const int32_t* halves[2] = {low.row(piece.b, piece.z, piece.y),
                                    high.row(piece.b, piece.z, piece.y)};
        const int64_t whole = std::min(piece.count, high.shape[3] - piece.first);
        copy_run(halves[0] + piece.first, whole, even);
        copy_run(halves[1] + piece.first, whole, odd);
        fetch_margins(piece, whole, low.shape[3] + high.shape[3], even, odd,
                      [&](int64_t place) { return halves[place & 1][place >> 1]; });
      },
      [&](const auto& piece, const int32_t* __restrict even, const int32_t* __restrict odd) {
        int32_t* __restrict row = rows.row(piece.b, piece.z, piece.y);
        const int64_t shift = 2 * piece.first - first;
        const int64_t from = shift < 0, to = std::min(piece.count, end / 2 - piece.first);
        if (from) row[0] = odd[0];
        int32_t* const pairs = row + shift + 2 * from;
        cover_run(
            to - from,
            [=](int64_t k) {
              interleave(load(even + from + k), load(odd + from + k), pairs + 2 * k);
            },
            [=](int64_t k) { pairs[2 * k] = even[from + k], pairs[2 * k + 1] = odd[from + k]; });
        if (to < piece.count) row[shift + 2 * to] = even[to];
      });
}

std::array<int32_t, 2> quantise_coefficients(Cells<int32_t> band, int32_t step, float rounding,
                                             Cells<int8_t> rests) {
  join_rows(band, rests);
  const float inverse = 1.0f / float(step);
  int32_t least = INT32_MAX, greatest = INT32_MIN;
  each_row(band.shape, [&](int64_t b, int64_t z, int64_t y) {
    int32_t* __restrict row = band.row(b, z, y);
    int8_t* __restrict rest = rests.row(b, z, y);
    int32_t low = least, high = greatest;
    const auto round_row = [&](auto keep) {
      for (int64_t x = 0, width = band.shape[3]; x < width; ++x) {
        const float exact = std::clamp(float(row[x]) * inverse, -2e9f, 2e9f);
        const int32_t q = row[x] = int32_t(exact + __builtin_copysignf(rounding, exact));
        if (keep) rest[x] = int8_t(int32_t((exact - float(q)) * (1 << kRestBits)));
        low = std::min(low, q), high = std::max(high, q);
      }
    };
    rest ? round_row(std::true_type()) : round_row(std::false_type());
    least = low, greatest = high;
  });
  return {least, greatest};
}

void restore_coefficients(Cells<int32_t> band, Quantiser quantiser) {
  join_rows(band);
  each_row(band.shape, [&, quantiser](int64_t b, int64_t z, int64_t y) {
    int32_t* row = band.row(b, z, y);
    int64_t x = 0;
    for (const int64_t width = band.shape[3]; x + kWidth <= width; x += kWidth)
      store(row + x, restored(quantiser, load(row + x)));
    for (; x < band.shape[3]; ++x) row[x] = restored(quantiser, row[x]);
  });
}

}  // namespace bpk::BOUNDPACK_ISA
