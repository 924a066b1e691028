// Reaches cells that have any strides, or lie here and there.

__device__ inline Bits cell_of(const Window& window, Word number, long long shift) {
#pragma unroll 1
  for (int axis = window.rank - 1; axis > 0; --axis) {
    shift += number % window.lengths[axis] * window.strides[axis];
    number /= window.lengths[axis];
  }
  return *reinterpret_cast<const Bits*>(window.data + shift + number * window.strides[0]);
}

KERNEL gather(GRID_CONSTANT Gather job) {
  const Word copy = blockIdx.x / job.groups;
  const long long shift = job.shifts[copy];
  Bits* const target = static_cast<Bits*>(job.target) + Long(copy) * job.window.cells;
#pragma unroll 4
  for (Word number = blockIdx.x % job.groups * kThreads + threadIdx.x; number < job.window.cells;
       number += job.groups * kThreads)
    target[number] = cell_of(job.window, number, shift);
}

KERNEL compare(GRID_CONSTANT Compare job) {
  Word differs = 0;
  const auto load = [&](Word number) {
    return cell_of(job.window, number, 0) != cell_of(job.window, number, job.shift);
  };
  each_cell(job.window.cells, load, [&](Word, bool its) { differs |= its; });
  differs = joined(differs, [](Word a, Word b) { return a | b; });
  if (!threadIdx.x) job.differs[blockIdx.x] = differs;
}

KERNEL probe(Probes job) {
  if (thread_number() >= job.count) return;
  const auto [cell, size] = job.probes[thread_number()];
  job.probes[thread_number()].pattern = size == 1   ? *static_cast<const Byte*>(cell)
                                        : size == 2 ? *static_cast<const unsigned short*>(cell)
                                        : size == 4 ? *static_cast<const Word*>(cell)
                                                    : *static_cast<const Long*>(cell);
}

KERNEL set_cells(SetCells job) {
  if (thread_number() < job.count) job.cells[job.places[thread_number()]] = job.value;
}
