// As much of CUDA as the kernels use. Lanes are coroutines that yield at each barrier.
#include <math.h>
#include <stddef.h>
#include <ucontext.h>

#define __global__
#define __device__
#ifndef __shared__
#define __shared__
#endif
#define __noinline__
#define __launch_bounds__(...)

constexpr int kMaxLanes = 512, kStackBytes = 1 << 16;

struct Pointer {
  size_t address;
  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(address);
  }
};

static struct {
  unsigned x, y;
} blockIdx, threadIdx, gridDim, blockDim = {0, 1};
unsigned shared[12 << 10];

enum Stop { kForWarp, kForGroup, kDone };

static struct Lane {
  void* resume[5];
  Stop stop;
  unsigned offers[2], turn;
  alignas(16) char stack[kStackBytes];
} lanes[kMaxLanes];
static void* scheduler[5];
static const size_t* given;

__attribute__((noinline)) static void jump(void** place) { __builtin_longjmp(place, 1); }
__attribute__((noinline)) static void switch_to(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}

static void stop(Stop why) {
  lanes[threadIdx.x].stop = why;
  switch_to(lanes[threadIdx.x].resume, scheduler);
}

static void __syncthreads() { stop(kForGroup); }
static void __syncwarp() { stop(kForWarp); }

static unsigned offer(unsigned value) {
  Lane& lane = lanes[threadIdx.x];
  lane.offers[lane.turn ^= 1] = value;
  __syncwarp();
  return lane.turn;
}

static unsigned __shfl_sync(unsigned, unsigned value, unsigned lane) {
  const unsigned turn = offer(value);
  return lanes[threadIdx.x / 32 * 32 + lane % 32].offers[turn];
}

static unsigned __ballot_sync(unsigned, bool vote) {
  unsigned turn = offer(vote), votes = 0;
  for (int lane = 0; lane < 32; ++lane)
    votes |= lanes[threadIdx.x / 32 * 32 + lane].offers[turn] << lane;
  return votes;
}

static float __int2float_rz(int value) {
  const int cut = 8 - __builtin_clz(value | 1 << 23);
  return float(value >> cut << cut);
}

static unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
static float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
static double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

template <class T>
static T atomicAdd(T* word, T amount) {
  return (*word += amount) - amount;
}

#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) < (b) ? (b) : (a))
#define __clz(a) ((a) ? __builtin_clz(a) : 32)
#define __ffs __builtin_ffs
#define atomicMin(word, value) (*(word) = min(*(word), value))
#define __popc __builtin_popcount
#define __umulhi(a, b) unsigned(1ull * (a) * (b) >> 32)
#define __mulhi(a, b) int(1ll * (a) * (b) >> 32)
#define atomicOr(word, bits) (*(word) |= (bits))

void run_lane(const size_t* values);

static void serve() {
  for (;;) {
    stop(kDone);
    run_lane(given);
  }
}

__attribute__((noinline)) static void start(Lane& lane) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {lane.stack, 0, kStackBytes};
  makecontext(&context, serve, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// Until its lanes end or wait for the workgroup. Returns whether they all stopped alike.
static bool run_warp(unsigned first, unsigned count, unsigned round) {
  do {
    for (unsigned turn = 0; turn < count; ++turn) {
      threadIdx.x = first + (round % 2 ? count - 1 - turn : turn);
      switch_to(scheduler, lanes[threadIdx.x].resume);
    }
    for (unsigned lane = 1; lane < count; ++lane)
      if (lanes[first + lane].stop != lanes[first].stop) return false;
  } while (++round, lanes[first].stop == kForWarp);
  return true;
}

// Returns whether some lanes ended while others waited for them.
extern "C" int launch(unsigned groups, unsigned count, const size_t* values) {
  given = values, gridDim.x = groups;
  static unsigned started = 0;
  for (; started < count; ++started) start(lanes[threadIdx.x = started]);
  const unsigned warps = (count + 31) / 32;
  for (blockIdx.x = 0; blockIdx.x < groups; ++blockIdx.x) {
    for (unsigned lane = 0; lane < count; ++lane) lanes[lane].turn = 0;
    for (unsigned done = 0, round = 0; done < warps; ++round) {
      // Rounds run both ways, so that a missing barrier shows whichever lane writes.
      for (unsigned turn = 0; turn < warps; ++turn) {
        const unsigned first = 32 * (round % 2 ? warps - 1 - turn : turn);
        if (!run_warp(first, min(32, count - first), round)) return started = 0, 1;
        done += lanes[first].stop == kDone;
      }
      if (done && done < warps) return started = 0, 1;
    }
  }
  return 0;
}
