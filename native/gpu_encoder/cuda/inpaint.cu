// Fills holes smoothly, a level at a time, as core/kernels/simd/inpaint.cpp does.

__device__ inline Word clamped(int index, Word length) {
  return lesser(Word(greater(index, 0)), length - 1);
}

__device__ inline Known fine_cell(const Inpaint& job, Word place) {
  if (job.fine.cells) return job.fine.cells[place];
  return job.holes[place] ? Known{0, 0} : Known{float(job.values[place]), 1};
}

// Calls visit(place, plane, y, x) for this thread's share of a level.
template <class Visit>
__device__ void each_place(const Inpaint& job, const Level& level, Visit visit) {
  const Word count = job.planes * level.height * level.width;
  for (Word place = thread_number(); place < count; place += gridDim.x * kThreads) {
    const Word row = place / level.width;
    visit(place, row / level.height, row % level.height, place % level.width);
  }
}

KERNEL shrink(Inpaint job) {
  each_place(job, job.coarse, [&](Word place, Word plane, Word y, Word x) {
    const Level& fine = job.fine;
    const auto corner = [&](Word down, Word right) {
      return fine_cell(job,
                       (plane * fine.height + lesser(2 * y + down, fine.height - 1)) * fine.width +
                           lesser(2 * x + right, fine.width - 1));
    };
    const Known a = corner(0, 0), b = corner(0, 1), c = corner(1, 0), d = corner(1, 1);
    const float count = (a.known + b.known) + (c.known + d.known);
    job.coarse.cells[place] = {((a.value + b.value) + (c.value + d.value)) / greater(count, 1.0f),
                               lesser(count, 1.0f)};
  });
}

KERNEL enlarge(Inpaint job) {
  each_place(job, job.fine, [&](Word place, Word plane, Word y, Word x) {
    if (fine_cell(job, place).known > 0 || job.means[plane].known == 0) return;
    const Level& coarse = job.coarse;
    const auto beside = [](Word index, Word length) {
      return clamped(int(index / 2) + (index % 2 ? 1 : -1), length);
    };
    const Known* const cells = coarse.cells + plane * coarse.height * coarse.width;
    const Known *near = cells + y / 2 * coarse.width,
                *far = cells + beside(y, coarse.height) * coarse.width;
    const auto blend = [&](Word at) { return 0.75f * near[at].value + 0.25f * far[at].value; };
    const float guess = 0.75f * blend(x / 2) + 0.25f * blend(beside(x, coarse.width));
    if (job.fine.cells)
      job.fine.cells[place].value = guess;
    else
      job.values[place] = int(guess);
  });
}

// Each row takes from the one above as that has just become, so a workgroup goes down a plane.
KERNEL relax(Inpaint job) {
  const Word height = job.fine.height, width = job.fine.width;
  Known* const cells = job.fine.cells + blockIdx.x * height * width;
  float* const blends = job.blends + blockIdx.x * width;
  for (Word y = 0; y < height; ++y) {
    Known *above = cells + clamped(int(y) - 1, height) * width, *here = cells + y * width,
          *below = cells + clamped(int(y) + 1, height) * width;
    for (Word x = threadIdx.x; x < width; x += kThreads)
      blends[x] = above[x].value + here[x].value + below[x].value;
    __syncthreads();
    for (Word x = threadIdx.x; x < width; x += kThreads)
      if (!(here[x].known > 0))
        here[x].value =
            (blends[clamped(int(x) - 1, width)] + blends[x] + blends[clamped(int(x) + 1, width)]) *
            (1.0f / 9);
    __syncthreads();
  }
}
