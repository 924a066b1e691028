// As much of CUDA as the generated kernels use. Lanes are coroutines that yield at each barrier.
#include <stddef.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__
#define __launch_bounds__(...)

constexpr int kMaxLanes = 256, kStackBytes = 1 << 16;

struct Pointer {
  size_t address;
  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(address);
  }
};

static struct {
  unsigned x, y;
} blockIdx, threadIdx, blockDim = {0, 1};
unsigned shared[12 << 10];

static struct Lane {
  void* resume[5];
  bool done;
  unsigned offers[2], turn;
  alignas(16) char stack[kStackBytes];
} lanes[kMaxLanes];
static void* scheduler[5];
static const size_t* given;

__attribute__((noinline)) static void jump(void** place) { __builtin_longjmp(place, 1); }
__attribute__((noinline)) static void switch_to(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}

static void __syncthreads() { switch_to(lanes[threadIdx.x].resume, scheduler); }
static void __syncwarp() { __syncthreads(); }

static unsigned offer(unsigned value) {
  Lane& lane = lanes[threadIdx.x];
  lane.offers[lane.turn ^= 1] = value;
  __syncthreads();
  return lane.turn;
}

static unsigned __shfl_sync(unsigned, unsigned value, unsigned lane) {
  const unsigned turn = offer(value);
  return lanes[lane % 32].offers[turn];
}

static unsigned __ballot_sync(unsigned, bool vote) {
  unsigned turn = offer(vote), votes = 0;
  for (int lane = 0; lane < 32; ++lane) votes |= lanes[lane].offers[turn] << lane;
  return votes;
}

static float __int2float_rz(int value) {
  const int cut = 8 - __builtin_clz(value | 1 << 23);
  return float(value >> cut << cut);
}

static unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) < (b) ? (b) : (a))
#define __clz(a) ((a) ? __builtin_clz(a) : 32)
#define __popc __builtin_popcount
#define __umulhi(a, b) unsigned(1ull * (a) * (b) >> 32)
#define __mulhi(a, b) int(1ll * (a) * (b) >> 32)
#define atomicOr(word, bits) (*(word) |= (bits))

void run_lane(const size_t* values);

static void serve() {
  for (;;) {
    __syncthreads();
    run_lane(given);
    lanes[threadIdx.x].done = true;
  }
}

__attribute__((noinline)) static void start(Lane& lane) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {lane.stack, 0, kStackBytes};
  makecontext(&context, serve, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// Returns whether some lanes ended while others waited for them.
extern "C" int launch(unsigned groups, unsigned count, const size_t* values) {
  given = values;
  for (threadIdx.x = 0; threadIdx.x < count; ++threadIdx.x) start(lanes[threadIdx.x]);
  for (blockIdx.x = 0; blockIdx.x < groups; ++blockIdx.x) {
    for (unsigned lane = 0; lane < count; ++lane) lanes[lane].done = lanes[lane].turn = 0;
    for (unsigned done = 0, round = 0; done < count; ++round) {
      // Rounds run both ways, so that a missing barrier shows whichever lane writes.
      for (unsigned turn = 0; turn < count; ++turn) {
        threadIdx.x = round % 2 ? count - 1 - turn : turn;
        switch_to(scheduler, lanes[threadIdx.x].resume);
        done += lanes[threadIdx.x].done;
      }
      if (done && done < count) return 1;
    }
  }
  return 0;
}
