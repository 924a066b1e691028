/* Compressing: a whole array at once, one chunk of a store, or an array beyond memory. */
#ifndef BOUNDPACK_WRITING_H
#define BOUNDPACK_WRITING_H

#include "boundpack.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BPK_MAX_KEPT 64

/* For an array that is one chunk of a store, such as HDF5 or Zarr. A chunk is lossless if more than
 * BPK_MAX_KEPT values would have to be kept. BPK_RANGE_ERROR, BPK_PSNR and BPK_MAX_BYTES are
 * refused, since they speak of a whole variable. */
typedef struct {
  size_t size;
  const void* fill;          /* the store's fill value, as one cell, or NULL. It is kept. */
  const double* valid_range; /* its two ends, or NULL. No value crosses either. */
  /* Not zero for a chunk that may hold decoded values, which have used up their error, as those of
   * a sealed variable may. It is then lossless. */
  int exact;
  /* Padding must not count under BPK_RMSE, so the last cell's value is kept. Not zero to say that
   * any padding holds `fill`, which spares that. */
  int padded_with_fill;
} bpk_chunk;

/* Zeros are the defaults. A cell is a value of the array's dtype, in the host's byte order. */
typedef struct {
  size_t size;
  bpk_mode mode;
  double bound;      /* an error of 0 is lossless */
  bpk_effort effort; /* BPK_EFFORT_BEST searches longer, but only Python adds the network */
  /* Not zero if BPK_ABS_ERROR must hold against the values first written, however often they are
   * decoded, edited and compressed again. */
  int rewritable;
  /* Values that come back exactly, and that no other cell decodes to; NaN and the infinities always
   * do. For floats they are first rounded to the dtype. At most BPK_MAX_KEPT in both lists. */
  const double* keep;
  size_t keep_count;
  const void* keep_cells; /* for 64-bit integers that no double holds */
  size_t keep_cell_count;
  /* One cell, which makes this a masked array: what its masked cells decode to. A mask needs it. */
  const void* fill;
  const int64_t* block_shape; /* the most that a block spans along each axis, or NULL */
  int64_t part_size;          /* the most values in a part, which bounds memory; at most 2^27 */
  const void* note;           /* bytes for the header, which decoding ignores */
  size_t note_size;
  int big_endian; /* only recorded: not zero to have Python hand the result out that way */
  const bpk_chunk* chunk;
  const struct bpk_learned_coder* learned_coder; /* NULL; it is for Python's binding */
} bpk_options;

/* In all of these, an array may have any strides and alignment, and is not written to. NULL options
 * are the defaults. */

/* No stream of an array of this dtype and shape is larger. 0 if the arguments are wrong, or if no
 * size_t holds the result. */
BPK_API size_t bpk_compress_bound(const bpk_array* array, const bpk_options* options);

/* `*size` is the room at `to`, and then the stream's size. If the room is too small, the status is
 * BPK_LIMIT, and `*size` is what it takes. */
BPK_API bpk_status bpk_compress(const bpk_array* array, const bpk_options* options, void* to,
                                size_t* size, bpk_call* call);

/* A stream that is being written, a part at a time. The caller does the I/O:
 *
 *   bpk_write_begin(&array, &options, &write, NULL);
 *   while (bpk_write_step(write, part, &next, NULL) == BPK_OK && next.action != BPK_WRITE_DONE)
 *     do what `next` asks;
 *   bpk_write_end(write);
 *
 * Some bounds take several passes, so a box may be asked for again, and bytes may be replaced. */
typedef struct bpk_write bpk_write;

typedef enum {
  BPK_WRITE_WANTS_BOX, /* pass the values in the box to the next step */
  BPK_WRITE_HAS_BYTES, /* store the bytes at the offset */
  BPK_WRITE_DONE       /* the stream ends at the offset: cut off whatever lies beyond */
} bpk_write_action;

/* Its pointers hold until the next step. */
typedef struct {
  bpk_write_action action;
  const int64_t *start, *shape; /* of the box, along each axis */
  const void* bytes;
  size_t byte_count;
  uint64_t offset;
} bpk_write_request;

/* If the array has data, which a chunk must, no box is asked for, and the data and mask must last
 * until the end. Everything else is copied. */
BPK_API bpk_status bpk_write_begin(const bpk_array* array, const bpk_options* options,
                                   bpk_write** write, bpk_call* call);
/* `part` is read only if the last step asked for a box. Progress counts the whole stream. After a
 * failure, only bpk_write_end is left to call. */
BPK_API bpk_status bpk_write_step(bpk_write* write, const bpk_array* part, bpk_write_request* next,
                                  bpk_call* call);
BPK_API void bpk_write_end(bpk_write* write);

/* The range of a variable that is seen a piece at a time, for one bound that all its chunks share.
 * It leaves out what is masked, kept or not finite, and fill values that nobody declared. */
typedef struct bpk_extent bpk_extent;

/* Adds a piece to `*extent`, which is NULL before the first. Only kept values and `fill` count
 * among the options, and a mask needs no fill. */
BPK_API bpk_status bpk_measure(const bpk_array* piece, const bpk_options* options,
                               bpk_extent** extent, bpk_call* call);
/* The BPK_ABS_ERROR that a BPK_RANGE_ERROR comes to, or the BPK_RMSE of a BPK_PSNR. */
BPK_API bpk_status bpk_resolve_bound(const bpk_extent* extent, bpk_mode mode, double bound,
                                     double* resolved, bpk_call* call);
BPK_API void bpk_extent_free(bpk_extent* extent);

#ifdef __cplusplus
}
#endif

#endif
