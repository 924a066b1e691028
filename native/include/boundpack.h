/* libboundpack: compression of numerical arrays under a bound that always holds.
 *
 * C99. The library does no I/O, and no exception leaves it. Structs that begin with `size` may grow
 * at their end: zero one, and set `size` to its sizeof. docs/c.md has examples.
 */
#ifndef BOUNDPACK_H
#define BOUNDPACK_H

#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(BPK_BUILDING_SHARED)
#define BPK_API __declspec(dllexport)
#elif defined(BPK_BUILDING_SHARED)
#define BPK_API __attribute__((visibility("default")))
#else
#define BPK_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define BPK_MAX_RANK 64
#define BPK_UNKNOWN_SIZE UINT64_MAX

typedef enum {
  BPK_OK,
  BPK_NEED_BYTES,   /* no fault: call again with the bytes that were asked for */
  BPK_CORRUPT,      /* the stream is damaged, cut short, or none of ours */
  BPK_UNSUPPORTED,  /* it needs a newer library */
  BPK_NEED_MODEL,   /* see bpk_add_model */
  BPK_LIMIT,        /* it would take more memory or work than is allowed */
  BPK_BAD_ARGUMENT,
  BPK_NO_MEMORY,
  BPK_CANCELLED
} bpk_status;

typedef enum {
  BPK_FLOAT16, BPK_FLOAT32, BPK_FLOAT64,
  BPK_INT8, BPK_INT16, BPK_INT32, BPK_INT64,
  BPK_UINT8, BPK_UINT16, BPK_UINT32, BPK_UINT64,
  BPK_BOOL
} bpk_dtype;

typedef enum {
  BPK_LOSSLESS,
  BPK_ABS_ERROR,       /* the most that any value may change */
  BPK_RANGE_ERROR,     /* the same, as a share of the range of the values */
  BPK_POINTWISE_ERROR, /* the same, as a share of each value */
  BPK_RMSE,
  BPK_PSNR,            /* in dB over the range */
  BPK_MAX_BYTES
} bpk_mode;

typedef enum { BPK_EFFORT_DEFAULT, BPK_EFFORT_FAST, BPK_EFFORT_BEST } bpk_effort;

typedef struct { uint64_t start, size; } bpk_range;
typedef struct { int64_t start, count, step; } bpk_slice;

/* Values in memory, in the host's byte order. The first axis is the slowest. */
typedef struct {
  size_t size;
  bpk_dtype dtype;
  int rank;
  const int64_t* shape;
  void* data;
  const int64_t* strides; /* in bytes; NULL for C order */
  uint8_t* mask;          /* not zero where a value is missing; NULL for none */
  const int64_t* mask_strides;
} bpk_array;

/* How one call runs. Any call takes NULL for the defaults. */
typedef struct {
  size_t size;
  int threads;             /* 0 for one on each core; they end with the call */
  uint64_t max_work_bytes; /* that a stream may demand beside its output; 0 for the default */
  /* Gets the fraction done, on the calling thread. A result other than 0 cancels the call. */
  int (*progress)(void* user, double fraction);
  void* user;
  char message[512]; /* after a failure, its cause */
} bpk_call;

/* 10000 * major + 100 * minor + patch */
BPK_API unsigned bpk_version(void);

#ifdef __cplusplus
}
#endif

#include "boundpack_read.h"
#include "boundpack_write.h"

#endif
