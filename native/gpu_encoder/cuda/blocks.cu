// What comes before and after the graphs that predict and code a band's blocks.

// As in core/kernels/simd/fit.cpp. A thread takes one tap of one cell.
KERNEL sample(GRID_CONSTANT Sample job) {
  const Word number = thread_number(), each = 4 * (job.taps + 1);
  if (number >= job.count * each) return;
  const SampledGroup group = job.groups[number / each];
  const int tap = number % each / 4, column = group.inner + number % 4;
  const Word place = group.place + number % 4;
  const auto is_there = [&](int offset, int dx) {
    return column + dx >= 0 && column + dx < group.stop &&
           !(job.holes && job.holes[place + offset]);
  };
  const int offset = tap < job.taps ? job.offsets[tap] : 0;
  const bool counts =
      is_there(0, 0) && is_there(-1, -1) &&
      (tap == job.taps || (group.present >> tap & 1 && is_there(offset, job.columns[tap])));
  job.differences[number] =
      counts
          ? int(Word(job.values[place + offset]) - (job.anchored ? Word(job.values[place - 1]) : 0))
          : 0;
}

class BlockCells {
 public:
  __device__ BlockCells(const Band& band, const Block& block)
      : count(block.depth * block.height * block.width),
        values_{band.values + block.corner, band.holes ? band.holes + block.corner : nullptr, 0},
        height_(block.height),
        width_(block.width),
        z_stride_(band.z_stride),
        y_stride_(band.y_stride) {}

  // In C order.
  __device__ Cell operator[](Word number) const {
    const Word row = number / width_;
    return cell_at(values_,
                   row / height_ * z_stride_ + row % height_ * y_stride_ + number % width_);
  }

  const Word count;

 private:
  const Values values_;
  const Word height_, width_, z_stride_, y_stride_;
};

// The number of the first cell that is no hole and passes a test; or the count.
template <class Test>
__device__ Word find_first(const BlockCells& cells, Word& found, Test test) {
  if (!threadIdx.x) found = cells.count;
  Word result = cells.count;
  for (Word first = 0; first < cells.count && result == cells.count; first += kAtOnce * kThreads) {
    Word own = cells.count;
#pragma unroll
    for (Word n = kAtOnce; n--;) {
      const Word number = lesser(first + n * kThreads + threadIdx.x, cells.count - 1);
      if (const Cell it = cells[number]; !it.is_hole && test(it.bits)) own = number;
    }
    __syncthreads();
    if (own < cells.count) atomicMin(&found, own);
    __syncthreads();
    result = found;
  }
  return result;
}

// Finds a block's seed, and whether any cell differs from that.
KERNEL survey(Survey job) {
  __shared__ Word first_solid, first_other;
  Block& block = job.blocks[blockIdx.x];
  const Band& band = job.bands[block.band];
  const BlockCells cells(band, block);
  Word seed = lesser(greater(0, band.low), band.high);
  if (band.anchored) {
    const Word first = band.holes ? find_first(cells, first_solid, [](Bits) { return true; }) : 0;
    if (first < cells.count) seed = cells[first].bits;
  }
  const Word other = find_first(cells, first_other, [=](Bits it) { return it != seed; });
  if (!threadIdx.x) block.seed = int(seed), block.varies = other < cells.count;
}

KERNEL count_symbols(Count job) {
  __shared__ Word counts[kPlaces];
  const Block& block = job.blocks[job.counted[blockIdx.x / kCountingGroups]];
  if (!block.varies) return;
  const Band& band = job.bands[block.band];
  const Word cells = block.depth * block.height * block.width;
  const int escape_bits = lesser(32 - __clz(Word(band.high) - Word(band.low) - 1), 31);
  for (Word place = threadIdx.x; place < kPlaces; place += kThreads) counts[place] = 0;
  __syncthreads();
  Word raw_bits = 0, at_rest = 0;
#pragma unroll 4
  for (Word cell = blockIdx.x % kCountingGroups * kThreads + threadIdx.x; cell < cells;
       cell += kCountingGroups * kThreads) {
    const Word symbol = job.symbols[block.symbols + (cell << band.wide)];
    const Word place = symbol % (1 << kPlaceBits),
               shift = (symbol >> kPlaceBits) % (1 << kShiftBits);
    at_rest += !place;
    if (!place || place >= kPlaces) continue;
    atomicAdd(counts + place, 1u);
    if (const Word size = (place % 64 + 1) / 2)
      raw_bits += size == 31 ? escape_bits : shift + (size > 16 ? (size - 1) / 2 - 5 : 0);
  }
  atomicAdd(counts, at_rest);
  raw_bits = joined(raw_bits, [](Word a, Word b) { return a + b; });
  if (!threadIdx.x) atomicAdd(job.raw_bits, Long(raw_bits));
  for (Word place = threadIdx.x; place < kPlaces; place += kThreads)
    if (counts[place]) atomicAdd(job.histogram + place, counts[place]);
}

// Copies a block's words to the payload, or packs its cells there.
KERNEL collect(Collect job) {
  const Placed placed = job.placed[blockIdx.x];
  unsigned short* const __restrict__ words = job.payload + placed.target;
  if (placed.source >= 0) {
    const unsigned short* const __restrict__ written = job.written + placed.source;
#pragma unroll 8
    for (Word word = threadIdx.x; word < placed.words; word += kThreads)
      words[word] = written[word];
    return;
  }
  const Block& block = job.blocks[placed.block];
  const Band& band = job.bands[block.band];
  const BlockCells cells(band, block);
  const Word low = band.low, bits = 32 - __clz(Word(band.high) - low);
  for (Word word = threadIdx.x; word < placed.words; word += kThreads) {
    Word packed = 0;
    for (Word cell = 16 * word / bits; cell < cells.count && cell * bits < 16 * word + 16; ++cell) {
      const Cell it = cells[cell];
      const Word height = it.is_hole ? 0 : it.bits - low;
      const int shift = int(cell * bits - 16 * word);
      packed |= shift < 0 ? height >> -shift : height << shift;
    }
    words[word] = static_cast<unsigned short>(packed);
  }
}
