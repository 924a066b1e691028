// Compares values with what they decode to, as core/kernels/simd/check.cpp does.

__device__ inline Bits whole_distance(Bits a, Bits b) {
  return Bits(key_of(a) > key_of(b) ? a - b : b - a);
}

__device__ inline double error_of(Bits value, Bits decoded) {
  if constexpr (kFloat || SIZE < 8) return widen(decoded) - widen(value);
  const double distance = double(whole_distance(value, decoded));
  return key_of(decoded) < key_of(value) ? -distance : distance;
}

__device__ inline bool parts(Bits threshold, Bits a, Bits b) {
  return (key_of(a) > key_of(threshold)) != (key_of(b) > key_of(threshold));
}

// Lists the fixes of one cell.
class Mender {
 public:
  __device__ Mender(const Check& job, const Converter& converter, Word place, Bits value,
                    Point point, Word& patches)
      : job_(job),
        converter_(converter),
        place_(place),
        value_(value),
        point_(point),
        patches_(patches) {}

  __device__ void patch(Bits wanted, Bits decoded) const {
    if (wanted == decoded) return;
    atomicAdd(&patches_, 1u);
    if (const Word number = atomicAdd(job_.patch_count, 1u); number < job_.patch_room)
      job_.patches[number] = {place_in_tiles(), Signed(wanted - decoded)};
  }

  // These two return what the cell then decodes to.
  __device__ Bits hold(Bits decoded) const {
    if (job_.rewritable && value_ != decoded && is_unstable(decoded))
      patch(value_, decoded), decoded = value_;
    for (int n = 0; n < job_.pins.count; ++n) {
      const Bits wanted = Bits(job_.pins.items[n].value);
      if (!covers(job_.pins.items[n], value_) || decoded == wanted || decoded == value_) continue;
      const double amount = corrections_to(wanted),
                   outwards = amount < 0 ? floor(amount) : ceil(amount);
      if (Bits better; corrects(outwards, better) && better == wanted)
        correct(outwards);
      else
        patch(wanted, decoded);
      decoded = wanted;
    }
    for (int n = 0; n < job_.threshold_count; ++n)
      if (parts(Bits(job_.thresholds[n]), value_, decoded)) decoded = fix(decoded);
    return decoded;
  }

  __device__ Bits fix(Bits decoded) const {
    const double distance = corrections_to(value_), nearest = rint(distance),
                 one = distance < 0 ? -1 : 1;
    const bool plain = !job_.threshold_count;
    for (int n = plain; n < (plain ? 2 : 4); ++n) {
      const double amount = n == 0   ? one
                            : n == 1 ? nearest
                            : n == 2 ? nearest + one
                                     : nearest - one;
      if (Bits better; corrects(amount, better) && !misses(value_, better) && !crosses(better))
        return correct(amount), better;
    }
    return patch(value_, decoded), value_;
  }

  __device__ bool misses(Bits value, Bits decoded) const {
    if constexpr (!kFloat) return whole_distance(value, decoded) > job_.whole;
    const double a = widen(value), b = -widen(decoded), sum = a + b;
    if (job_.relative) return !(fabs(sum / a) <= job_.limit * (1 - 0x1p-50));
    if (fabs(sum) != job_.limit) return !(fabs(sum) < job_.limit);
    const double lost = fabs(a) >= fabs(b) ? b - (sum - a) : a - (sum - b);
    return lost != 0 && (lost > 0) == (sum > 0);
  }

 private:
  __device__ bool is_unstable(Bits decoded) const {
    const Converter later(job_.unclamped);
    const Point coarse = job_.nested ? later.encode(value_) : point_;
    const auto leaves_cell = [&](Bits other) {
      const Point its = later.encode(other);
      return its.high != coarse.high || (job_.unclamped.low_bits && its.low != coarse.low);
    };
    const Bits point = later.decode(coarse);
    if (leaves_cell(point)) return true;
    if (job_.nested) {
      const double before = error_of(point, value_), after = error_of(point, decoded);
      if (leaves_cell(decoded) || (after > 0 && !(before > 0)) || (after < 0 && !(before < 0)) ||
          misses(decoded, point))
        return true;
    }
    return !(fabs(error_of(value_, point)) < job_.limit) && misses(value_, point);
  }

  __device__ bool crosses(Bits decoded) const {
    for (int n = 0; n < job_.threshold_count; ++n)
      if (parts(Bits(job_.thresholds[n]), value_, decoded)) return true;
    return false;
  }

  __device__ double corrections_to(Bits value) const {
    const int size = job_.grid.correction;
    return size ? (converter_.exact_point(value) - point_.high) / size : 0;
  }

  // False if the format cannot list that amount.
  __device__ bool corrects(double amount, Bits& decoded) const {
    if (!job_.grid.correction || amount == 0 || !(fabs(amount) <= 127)) return false;
    decoded = converter_.decode(
        {int(Word(point_.high) + Word(int(amount)) * job_.grid.correction), 0, 0});
    return true;
  }

  __device__ void correct(double amount) const {
    if (!job_.corrections) return;
    const Word place = place_in_tiles();
    job_.corrections[place] = static_cast<signed char>(int(amount));
    atomicAdd(job_.corrections_in_tiles + place / cells_in(job_.tile), 1u);
  }

  __device__ Word place_in_tiles() const {
    const Shape at = unravel(place_, job_.shape), &tile = job_.tile;
    const Shape inner = zipped(at, tile, [](Word a, Word b) { return a % b; });
    return tile_of(at, job_.shape, tile) * cells_in(tile) + ravel(inner, tile);
  }

  const Check& job_;
  const Converter& converter_;
  const Word place_;
  const Bits value_;
  const Point point_;
  Word& patches_;
};

// The places of a piece's cells.
class PieceWalk {
 public:
  __device__ PieceWalk(const Shape& shape, const Shape& size, Word number) : shape_(shape) {
    const Shape counts = tile_counts(shape, size);
    const Shape start = zipped(unravel(number, counts), size, [](Word a, Word b) { return a * b; });
    const Shape left = zipped(shape, start, [](Word a, Word b) { return a - b; });
    extent_ = zipped(left, size, [](Word a, Word b) { return lesser(a, b); });
    corner_ = ravel(start, shape), run_ = extent_.width;
    if (extent_.width == shape.width) run_ *= extent_.height;
    if (run_ == shape.width * shape.height) run_ *= extent_.depth;
  }

  __device__ Word cells() const { return cells_in(extent_); }

  __device__ Word place_of_any(Word number) const {
    return corner_ + ravel(unravel(number, extent_), shape_);
  }

  // For rising numbers.
  __device__ Word place(Word number) {
    if (number >= stop_) {
      stop_ = (number / run_ + 1) * run_;
      shift_ = place_of_any(number) - number;
    }
    return number + shift_;
  }

 private:
  const Shape& shape_;
  Shape extent_;
  Word corner_, run_, stop_ = 0, shift_ = 0;
};

constexpr Word kRound = kAtOnce * kThreads;  // cells

// What a round's cells add to the sums. A cell is listed if it may need a fix, and then a suspect
// if its error is too near the limit to count with the others.
struct Terms {
  double errors[kRound], sizes[kRound];
  unsigned short listed[kRound];
  Word listed_count, suspects[kRound / 32], patches;
};

struct Largest {
  double error, share;
  Word moved;
};

class PieceChecker {
 public:
  __device__ PieceChecker(const Check& job, Terms& terms)
      : job_(job),
        terms_(terms),
        walk_(job.shape, job.piece, job.first_piece + blockIdx.x),
        converter_(job.grid),
        safe_(job.limit * (1 - 0x1p-50)) {}

  Largest largest{0, 0, 0};

  __device__ Word cells() const { return walk_.cells(); }

  template <bool kPlain>
  __device__ void glance(Word first) {
    const Grid grid = known_as<kPlain>(job_.grid);
    const Converter converter(grid, converter_);
    const Words words = kPlain ? Words{job_.words.high, nullptr, nullptr} : job_.words;
    constexpr Word kEach = kPlain ? kAtOnce : 2;
#pragma unroll 1
    for (Word start = threadIdx.x; start < kRound; start += kEach * kThreads) {
      Cell values[kEach];
      Point points[kEach];
#pragma unroll
      for (Word n = 0; n < kEach; ++n) {
        const Word place = walk_.place(lesser(first + start + n * kThreads, cells() - 1));
        values[n] = cell_at(job_.values, place), points[n] = point_at(words, place);
      }
#pragma unroll
      for (Word n = 0; n < kEach; ++n) {
        const Word slot = start + n * kThreads;
        const Bits value = values[n].bits, decoded = converter.decode(points[n]);
        const bool counts = first + slot < cells() && !values[n].is_hole;
        const bool differs = counts && value != decoded, is_exact = !kPlain && job_.limit == 0;
        double error =
            differs || (counts && !job_.values.holes && !is_exact) ? error_of(value, decoded) : 0;
        double measure = measure_of<kPlain>(value, error);
        if (is_exact ? differs
                     : !(fabs(measure) < safe_) || (differs && may_stray<kPlain>(value, decoded)))
          terms_.listed[atomicAdd(&terms_.listed_count, 1u)] = slot, measure = error = 0;
        note<kPlain>(slot, value, error, measure);
      }
    }
  }

  // Few cells are listed, so they are dealt out anew.
  __device__ void mend(Word first) {
    for (Word number = threadIdx.x; number < terms_.listed_count; number += kThreads) {
      const Word slot = terms_.listed[number], place = walk_.place_of_any(first + slot);
      const Bits value = cell_at(job_.values, place).bits;
      const Point point = point_at(job_.words, place);
      const Mender mender(job_, converter_, place, value, point, terms_.patches);
      Bits decoded = converter_.decode(point);
      if (job_.limit == 0) {
        mender.patch(value, decoded);
        continue;
      }
      decoded = mender.hold(decoded);
      double error = job_.values.holes && value == decoded ? 0 : error_of(value, decoded);
      double measure = measure_of<false>(value, error);
      if (!(fabs(measure) < safe_)) {
        atomicOr(terms_.suspects + slot / 32, 1u << slot % 32);
        if (mender.misses(value, decoded)) measure = error = error_of(value, mender.fix(decoded));
      }
      note<false>(slot, value, error, measure);
    }
  }

 private:
  template <bool kPlain>
  __device__ double measure_of(Bits value, double error) const {
    return !kPlain && job_.relative && error != 0 ? error / fabs(widen(value)) : error;
  }

  template <bool kPlain>
  __device__ bool may_stray(Bits value, Bits decoded) const {
    bool strays = !kPlain && job_.rewritable;
#pragma unroll 1
    for (int n = 0; n < job_.pins.count; ++n)
      strays |= covers(job_.pins.items[n], value) && decoded != Bits(job_.pins.items[n].value);
#pragma unroll 1
    for (int n = 0; !kPlain && n < job_.threshold_count; ++n)
      strays |= parts(Bits(job_.thresholds[n]), value, decoded);
    return strays;
  }

  template <bool kPlain>
  __device__ void note(Word slot, Bits value, double error, double measure) {
    terms_.errors[slot] = error * job_.unit;
    largest.error = greater(fabs(error), largest.error);
    if (kPlain || !(job_.relative || job_.rewritable)) return;
    if (job_.relative) largest.share = greater(fabs(measure), largest.share);
    largest.moved += error != 0;
    terms_.sizes[slot] = error != 0 ? fabs(widen(value)) * job_.unit : 0;
  }

  const Check& job_;
  Terms& terms_;
  PieceWalk walk_;
  const Converter converter_;
  const double safe_;
};

// The sums decide bytes, so they are taken in the host's order. The threads leave a round's terms
// side by side, and a few add them up: one for the suspects, and then four each for the other
// errors, their squares and the magnitudes.
extern "C" __global__ void __launch_bounds__(kThreads, 4) check(GRID_CONSTANT Check job) {
  __shared__ Terms terms;
  __shared__ double totals[14];
  PieceChecker checker(job, terms);
  const Word own = threadIdx.x;
  const bool weighs = job.relative || job.rewritable;
  const bool is_usual = is_plain(job.grid) && !weighs && job.limit != 0 && !job.threshold_count;
  double sum = 0;
  if (own < kRound / 32) terms.suspects[own] = 0;
  if (!own) terms.listed_count = terms.patches = 0, totals[12] = totals[13] = 0;

  for (Word first = 0; __syncthreads(), first < checker.cells(); first += kRound) {
    is_usual ? checker.glance<true>(first) : checker.glance<false>(first);
    __syncthreads();
    if (terms.listed_count) {
      checker.mend(first);
      __syncthreads();
      if (!own) {
        double errors = totals[12], squares = totals[13];
        for (Word word = 0; word < kRound / 32; terms.suspects[word++] = 0)
          for (Word flags = terms.suspects[word]; flags; flags &= flags - 1) {
            double& term = terms.errors[32 * word + __ffs(flags) - 1];
            errors += term, squares += term * term, term = 0;
          }
        totals[12] = errors, totals[13] = squares, terms.listed_count = 0;
      }
      __syncthreads();
    }
    if (job.limit != 0 && own < (weighs ? 12 : 8)) {
      const double* const its = (own < 8 ? terms.errors : terms.sizes) + own % 4;
#pragma unroll 16
      for (Word at = 0; at < kRound; at += 4) sum += its[at] * (own / 4 == 1 ? its[at] : 1);
    }
  }

  if (own < 12) totals[own] = sum;
  const Largest largest = joined(checker.largest, [](const Largest& a, const Largest& b) {
    return Largest{greater(a.error, b.error), greater(a.share, b.share), a.moved + b.moved};
  });
  const auto total = [&](int at) {
    return (totals[at] + totals[at + 1]) + (totals[at + 2] + totals[at + 3]);
  };
  if (!own)
    job.results[blockIdx.x] = {largest.error,         largest.share, totals[13] + total(4),
                               totals[12] + total(0), total(8),      largest.moved,
                               terms.patches};
}

KERNEL list_corrections(ListCorrections job) {
  __shared__ Word counts[kThreads];
  __shared__ int lasts[kThreads];
  const signed char* const amounts = job.amounts + Long(blockIdx.x) * job.tile_cells;
  const Word own = threadIdx.x, share = pieces_in(job.tile_cells, kThreads);
  const int first = int(own * share), stop = int(lesser((own + 1) * share, job.tile_cells));
  Word count = 0;
  int before = -1;
#pragma unroll 8
  for (int place = first; place < stop; ++place)
    if (amounts[place]) ++count, before = place;
  counts[own] = count, lasts[own] = before;
  __syncthreads();
  if (!count) return;
  long long entry = job.bounds[blockIdx.x];
  before = -1;
  for (Word other = 0; other < own; ++other)
    entry += counts[other], before = greater(before, lasts[other]);
  for (int place = first; place < stop; ++place)
    if (const int amount = amounts[place]) {
      job.gaps[entry] = amount < 0 ? before - place : place - before;
      job.sizes[entry++] = amount < 0 ? ~amount : amount - 1, before = place;
    }
}
