// A part's statistics: see core/encode/cell_scans.hpp.

struct Span {
  Key lowest, highest;
  Bits smallest, bits;
  Word below, above, found;

  __device__ void add(Key key) {
    lowest = lesser(lowest, key), highest = greater(highest, key), found = 1;
  }
};

__device__ inline Span no_span() {
  const Key top = Key(KIND == 'u' ? kOnes : kMagnitude);
  return {top, Key(~top), kOnes, 0, 0, 0, 0};
}

__device__ inline void report(Span own, Ends* results) {
  own = joined(own, [](const Span& a, const Span& b) {
    return Span{lesser(a.lowest, b.lowest),
                greater(a.highest, b.highest),
                lesser(a.smallest, b.smallest),
                Bits(a.bits | b.bits),
                a.below + b.below,
                a.above + b.above,
                a.found | b.found};
  });
  if (threadIdx.x) return;
  results[blockIdx.x] = {Bits(key_of(Bits(own.lowest))),
                         Bits(key_of(Bits(own.highest))),
                         own.smallest,
                         own.bits,
                         own.below,
                         own.above,
                         own.found};
}

KERNEL find_extremes(FindEnds job) {
  Span span = no_span();
  each_value(job.values, [&](Word, Cell it) {
    if (it.is_hole) return;
    span.add(key_of(it.bits));
    span.smallest = lesser(span.smallest, Bits(it.bits & kMagnitude)), span.bits |= it.bits;
  });
  report(span, job.results);
}

KERNEL find_interior(FindEnds job) {
  Span span = no_span();
  const Key bottom = key_of(Bits(job.bottom)), top = key_of(Bits(job.top));
  each_value(job.values, [&](Word, Cell it) {
    if (it.is_hole) return;
    const Key key = key_of(it.bits);
    span.below += key <= bottom, span.above += key >= top;
    if (bottom < key && key < top) span.add(key);
  });
  report(span, job.results);
}

KERNEL mark(Mark job) {
  Word count = 0;
  each_value(job.values, [&](Word place, Cell it) {
    if (((it.bits & job.relevant) == job.pattern) == job.inverts) return;
    count += !it.is_hole;
    if (job.marks && (job.overwrites || !it.is_hole)) job.marks[place] = job.mark;
  });
  count = joined(count, [](Word a, Word b) { return a + b; });
  if (!threadIdx.x) job.counts[blockIdx.x] = count;
}

// The host tests float32 cells in their own precision.
__device__ inline double in_precision(double value) {
  return KIND == 'f' && SIZE == 4 ? from_single(to_single(value)) : value;
}

__device__ inline bool is_peak(const ListCells& job, Word place, double value) {
  const Bits* const cell = static_cast<const Bits*>(job.values.data) + place;
  const auto is_far = [&](int step) {
    return fabs(in_precision(value - widen(cell[step]))) > in_precision(job.jump);
  };
  if (!(place && is_far(-1)) && !(place + 1 < job.values.count && is_far(1))) return false;
  const Word x = place % job.shape.width, in_piece = x % job.piece.width,
             in_run = in_piece % job.run;
  const bool first = !in_run;
  const bool last =
      x + 1 == job.shape.width || in_piece + 1 == job.piece.width || in_run + 1 == job.run;
  return !(first && last) && (first || is_far(-1)) && (last || is_far(1));
}

KERNEL list_cells(ListCells job) {
  const double low = in_precision(job.low), high = in_precision(job.high);
  each_value(job.values, [&](Word place, Cell it) {
    const double value = widen(it.bits);
    if (it.is_hole || !(job.peaks ? is_peak(job, place, value) : value < low || value > high))
      return;
    const Shape at = unravel(place, job.shape);
    atomicAdd(job.counts + 1 + tile_of(at, job.shape, job.piece), 1u);
    const auto is_near = [&](int step) {
      if (at.height + step >= job.shape.height) return false;
      const Cell other = cell_at(job.values, place + step * job.shape.width);
      return !other.is_hole && fabs(value - widen(other.bits)) <= job.jump;
    };
    if (job.peaks && (is_near(-1) || is_near(1))) return;
    if (const Word number = atomicAdd(job.counts, 1u); number < job.room)
      job.places[number] = place;
  });
}

KERNEL draw_pairs(DrawPairs job) {
  const Word number = thread_number(), total = job.values.count;
  if (number >= job.count) return;
  const Word place =
      total <= job.count ? number : Word(Long((number + 1) * 0x9E3779B9u) * total >> 32);
  const Cell cell = cell_at(job.values, place);
  const Cell next = cell_at(job.values, place + (place % job.width + 1 < job.width));
  job.pairs[number] = {cell.bits, next.is_hole ? cell.bits : next.bits};
  job.are_holes[number] = cell.is_hole;
}
