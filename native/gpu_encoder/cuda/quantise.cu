// Turns values into a grid's points.

template <bool kPlain>
__device__ void quantise_cells(const Quantise& job, WordEnds& ends) {
  const Grid grid = known_as<kPlain>(job.grid);
  const Converter converter(grid);
  each_value(job.values, [&](Word place, Cell it) {
    Point point = converter.encode(it.bits, job.up, kPlain ? 1 : job.nest);
#pragma unroll 1
    for (int n = 0; n < job.pins.count; ++n)
      if (covers(job.pins.items[n], it.bits)) point.high = job.pins.items[n].point;
    const auto keep = [&](int word, int* cells, int number) {
      cells[place] = number;
      if (it.is_hole) return;
      ends.lowest[word] = lesser(ends.lowest[word], number);
      ends.highest[word] = greater(ends.highest[word], number);
    };
    keep(0, job.words.high, point.high);
    if (!kPlain && job.words.low) keep(1, job.words.low, point.low);
    if (!kPlain && job.words.signs) keep(2, job.words.signs, point.sign);
  });
}

KERNEL quantise(GRID_CONSTANT Quantise job) {
  WordEnds ends = no_ends();
  is_plain(job.grid) && job.nest == 1 ? quantise_cells<true>(job, ends)
                                      : quantise_cells<false>(job, ends);
  report_ends(ends, job.results);
}
