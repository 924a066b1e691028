// Values that recur: see core/encode/point_offsets.cpp.

// Where a pattern lies in the set, or else the empty slot that it would take.
__device__ inline Word probed(const PatternSet& set, Long pattern, Word slot, Long& key) {
  while ((key = static_cast<const volatile Long*>(set.keys)[slot]) && key != pattern)
    slot = (slot + 1) & set.mask;
  return slot;
}

__device__ inline Word home_of(const PatternSet& set, Long pattern) {
  const Long hash = pattern * 0x9E3779B97F4A7C15ull;
  return Word((hash ^ hash >> 32) * 0x9E3779B97F4A7C15ull >> 32) & set.mask;
}

// Gives the pattern a slot, if it has none and `may_claim` allows. Returns whether it took one.
template <class Allows>
__device__ bool claim(const PatternSet& set, Long pattern, Word& slot, Allows may_claim) {
  if (!pattern) {
    slot = set.mask + 1;
    return !static_cast<const volatile Long*>(set.keys)[slot] &&
           !atomicCAS(set.keys + slot, 0ull, 1ull);
  }
  slot = home_of(set, pattern);
  for (Long key; slot = probed(set, pattern, slot, key), !key && may_claim();)
    if (!atomicCAS(set.keys + slot, 0ull, pattern)) return true;
  return false;
}

KERNEL list_patterns(ListPatterns job) {
  bool has_room = true;
  const auto may_claim = [&] {
    return has_room = *static_cast<const volatile Word*>(job.count) <= job.most;
  };
  Cell last{0, true};
  each_value(job.values, [&](Word, Cell it) {
    if (it.is_hole || !has_room || (!last.is_hole && it.bits == last.bits)) return;
    last = it;
    Word slot;
    if (!claim(job.set, it.bits, slot, may_claim)) return;
    if (const Word number = atomicAdd(job.count, 1u); number < job.most)
      job.patterns[number] = it.bits;
  });
}

KERNEL number_patterns(LookUp job) {
  const Word number = thread_number();
  if (number >= job.count) return;
  Word slot;
  claim(job.set, job.table[number], slot, [] { return true; });
  job.numbers[slot] = int(number);
}

KERNEL look_up(LookUp job) {
  const auto number_at = [&](Word place) {
    const Cell it = cell_at(job.values, place);
    if (it.is_hole) return 0;
    Word slot = it.bits ? home_of(job.set, it.bits) : job.set.mask + 1;
    while (it.bits && job.set.keys[slot] != it.bits && job.set.keys[slot])
      slot = (slot + 1) & job.set.mask;
    return job.numbers[slot];
  };
  each_cell(job.values.count, number_at,
            [&](Word place, int number) { job.points[place] = number; });
}

// Of the cells that have a point, any may leave its pattern. The next kernel sees if they differ.
KERNEL tabulate(Tabulate job) {
  each_value(job.values, [&](Word place, Cell it) {
    const Word point = Word(job.points[place]);
    if (!it.is_hole && point <= job.last && !job.used[point])
      job.exact[point] = it.bits, job.used[point] = 1;
  });
}

KERNEL check_table(Tabulate job) {
  Word misses = 0;
  each_value(job.values, [&](Word place, Cell it) {
    const Word point = Word(job.points[place]);
    misses += !it.is_hole && (point > job.last || job.exact[point] != it.bits);
  });
  misses = joined(misses, [](Word a, Word b) { return a + b; });
  if (!threadIdx.x) job.misses[blockIdx.x] = misses;
}
