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
  BPK_NEED_BYTES,  /* no fault: call again with the bytes that were asked for */
  BPK_CORRUPT,     /* the stream is damaged, cut short, or none of ours */
  BPK_UNSUPPORTED, /* it needs a newer library */
  BPK_NEED_MODEL,  /* see bpk_add_model */
  BPK_LIMIT,       /* it would take more memory or work than is allowed */
  BPK_BAD_ARGUMENT,
  BPK_NO_MEMORY,
  BPK_CANCELLED
} bpk_status;

typedef enum {
  BPK_FLOAT16,
  BPK_FLOAT32,
  BPK_FLOAT64,
  BPK_INT8,
  BPK_INT16,
  BPK_INT32,
  BPK_INT64,
  BPK_UINT8,
  BPK_UINT16,
  BPK_UINT32,
  BPK_UINT64,
  BPK_BOOL,
  BPK_BFLOAT16,
  BPK_COMPLEX64,
  BPK_COMPLEX128, /* two floats, the real part first; errors are moduli */
  BPK_DATETIME64,
  BPK_TIMEDELTA64 /* int64 counts of a bpk_time_unit; INT64_MIN, "not a time", is kept */
} bpk_dtype;

/* So many of NumPy's Y, M, W, D, h, m, s, ms, us, ns, ps, fs or as, which are bases 1 to 13. Base 0
 * is no unit. It is only recorded. */
typedef struct {
  int base, count;
} bpk_time_unit;

typedef enum {
  BPK_LOSSLESS,
  BPK_ABS_ERROR,       /* the most that any value may change */
  BPK_RANGE_ERROR,     /* the same, as a share of the range of the values */
  BPK_POINTWISE_ERROR, /* the same, as a share of each value */
  BPK_RMSE,
  BPK_PSNR, /* in dB over the range */
  BPK_MAX_BYTES
} bpk_mode;

typedef enum { BPK_EFFORT_DEFAULT, BPK_EFFORT_FAST, BPK_EFFORT_BEST } bpk_effort;

typedef struct {
  uint64_t start, size;
} bpk_range;
typedef struct {
  int64_t start, count, step;
} bpk_slice;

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

/* ---- Compressing: a whole array at once, one chunk of a store, or an array beyond memory. ---- */

#define BPK_MAX_KEPT 64
#define BPK_MAX_THRESHOLDS 16

/* For an array that is one chunk of a store, such as HDF5 or Zarr. BPK_RANGE_ERROR, BPK_PSNR and
 * BPK_MAX_BYTES are refused, since they speak of a whole variable. With `rewritable`, values that
 * are recognised as decoded from such a chunk under the same bound get no further error. */
typedef struct {
  size_t size;
  const void* fill; /* the store's fill value, as one cell, or NULL. It is kept. */
  const double*
      valid_range; /* its two ends, or NULL. No value crosses either. Values outside it
                    * are kept, or if they are too many for that, the ends are thresholds. */
  /* Not zero for a chunk that may hold decoded values, which have used up their error, as those of
   * a sealed variable may. It is then lossless. */
  int exact;
  /* Padding must not count under BPK_RMSE, so the last cell's value is kept. Not zero to say that
   * any padding holds `fill`, which spares that. */
  int padded_with_fill;
  /* Not zero to promise, with `rewritable`, that every later write of this chunk will pass the
   * stream that it replaces, as this one does if there is any. New values then get the smallest
   * coding, and cells that still hold what `previous` decodes to get no further error. */
  int passes_previous;
  const void* previous;
  size_t previous_size;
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
  /* In the place of BPK_ABS_ERROR's `bound`, or of `floor`: a BPK_FLOAT64 array of the same rank,
   * each of whose lengths is 1 or the array's. It must last until the stream is written. 0 is
   * exact. */
  const bpk_array* bound_map;
  /* With BPK_RANGE_ERROR or BPK_PSNR: bit n for axis n. The bound then holds for each index along
   * those axes, against that slice's own range. */
  uint64_t per_axes;
  /* With BPK_POINTWISE_ERROR: an absolute error that is allowed where it is the larger. */
  double floor;
  /* Each value stays below, on or above each of these. For floats they are first rounded to the
   * dtype. At most BPK_MAX_THRESHOLDS in both lists, and none for complex numbers. */
  const double* thresholds;
  size_t threshold_count;
  const void* threshold_cells; /* as `keep_cells`; the HDF5 filter takes none */
  size_t threshold_cell_count;
  bpk_time_unit time_unit;
  /* The lengths of the regions that will be read, or NULL. The encoder then weighs the time of such
   * a read against the stream's size. */
  const int64_t* read_shape;
  /* Not zero to store what makes overviews of level 3 and above cheap, for at most 5% more. */
  int overviews;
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

/* ---- Reading streams: whole, or by region. ---- */

/* An open stream. Any number of threads may read from one at a time. */
typedef struct bpk_stream bpk_stream;
/* One read from a stream, for one thread at a time. */
typedef struct bpk_read bpk_read;

/* What a stream's header says. The pointers are valid until the stream is closed. */
typedef struct {
  size_t size;
  bpk_dtype dtype;
  int rank;
  const int64_t* shape;
  const int64_t* part_shape; /* reads that cover whole parts decode nothing twice */
  int64_t parts;
  int big_endian; /* whether the original was; values are decoded in the host's order regardless */
  int masked;
  uint64_t fill; /* the bit pattern of the masked values */
  bpk_mode mode;
  double bound;    /* as it was named */
  double resolved; /* in the array's units, for BPK_RANGE_ERROR and BPK_PSNR */
  int rewritable;
  uint64_t header_size;
  const void* model; /* an embedded model's file, or NULL */
  size_t model_size;
  const void* note; /* about the file that the array came from */
  size_t note_size;
  /* So far: the descriptors parsed, and the bytes used of those that bpk_open was given. */
  uint64_t parts_parsed, bytes_used;
  int version; /* of the format */
  int cell_bytes;
  uint64_t imaginary_fill; /* for complex numbers, of which `fill` has the real part */
  double floor;
  bpk_time_unit time_unit;
  int overlays; /* how many further parts may replace cells of each first one */
  /* Bit n if stored overviews shrink axis n. They serve reads that shrink at least those axes. */
  uint64_t overview_axes;
  int64_t overview_parts; /* that hold them. To bpk_inspect_begin they follow the other `parts`. */
} bpk_info;

typedef enum { BPK_PART_STORED, BPK_PART_LATTICE, BPK_PART_WAVELET, BPK_PART_EMPTY } bpk_part_kind;
typedef enum {
  BPK_MODEL_NONE,
  BPK_MODEL_SHIPPED,
  BPK_MODEL_OUTSIDE,
  BPK_MODEL_EMBEDDED
} bpk_model_origin;
enum {
  BPK_VALUES,
  BPK_SPECIAL_CELLS,
  BPK_CORRECTIONS,
  BPK_PATCHES,
  BPK_POINT_OFFSETS,
  BPK_SECTIONS
};

/* What a part's descriptor says. */
typedef struct {
  bpk_part_kind kind;
  bpk_model_origin model;
  uint8_t fingerprint[32];        /* the SHA-256 of an outside model's file */
  int64_t sections[BPK_SECTIONS]; /* the bytes of each, or -1 if the part has none */
  /* As the writer measured them, on the `cells` values that are finite, not kept and not masked. */
  uint64_t cells;
  double max_error, rmse, max_pointwise_error;
} bpk_part;

/* Decodes a whole stream. `out` must have its dtype and shape. Without a mask in `out`, masked
 * values come back as the fill value. */
BPK_API bpk_status bpk_decompress(const void* from, size_t size, const bpk_array* out,
                                  bpk_call* call);

/* Opens a stream of `total` bytes, or of BPK_UNKNOWN_SIZE, from its first `size`. They are not
 * copied: keep them until bpk_close. If they do not hold the header, it returns BPK_NEED_BYTES and
 * sets *head_needed, unless that is NULL, to how many to come back with. 512 nearly always do. */
BPK_API bpk_status bpk_open(const void* bytes, size_t size, uint64_t total, bpk_stream** stream,
                            uint64_t* head_needed, bpk_call* call);
BPK_API bpk_status bpk_describe(const bpk_stream* stream, bpk_info* info);
/* Gives a stream a model's file (.bpm), which is copied. */
BPK_API bpk_status bpk_add_model(bpk_stream* stream, const void* model, size_t size,
                                 bpk_call* call);
/* End the stream's reads first. It takes NULL. */
BPK_API void bpk_close(bpk_stream* stream);

/* Begins to decode a region: a slice for each axis, whose step may be negative, or NULL for all.
 * The shape of `out` must be the slices' counts. Its values and mask are written by the steps. */
BPK_API bpk_status bpk_read_begin(bpk_stream* stream, const bpk_slice* slices, const bpk_array* out,
                                  bpk_read** read, bpk_call* call);
/* Begins to decode many regions, which may overlap and come in any order. Bytes and blocks that
 * they share are fetched and decoded once. Each region goes into one row of a batch, along its
 * first axis, and they fill the batches in turn; so regions of unlike shapes take a batch each. A
 * row has its region's shape, though axes of length 1 may be left out or added. `slices` has one
 * for each axis of the stream, for each region in turn. Only the batches' data and masks are not
 * copied. */
BPK_API bpk_status bpk_read_many_begin(bpk_stream* stream, const bpk_slice* slices,
                                       const bpk_array* batches, size_t batch_count,
                                       bpk_read** read, bpk_call* call);
/* Begins to read an overview: a smoothed picture under no bound, in which each axis n that has bit
 * n of `axes` shrinks by 2^level, rounding up. `level` is from 0 to 62. `slices` are in the
 * overview's own cells, with step 1, or NULL for all. `out` is BPK_FLOAT32 or BPK_FLOAT64, or for
 * complex numbers BPK_COMPLEX64 or BPK_COMPLEX128. Cells that are masked, not finite or among the
 * `missing` values count for nothing. Where a block has no others, `out` gets NaN, and its mask 1.
 * Kept values other than zero enter no mean, and show where a block has nothing to average. */
BPK_API bpk_status bpk_overview_begin(bpk_stream* stream, int level, uint64_t axes,
                                      const double* missing, size_t missing_count,
                                      const bpk_slice* slices, const bpk_array* out,
                                      bpk_read** read, bpk_call* call);
/* Begins to read the descriptors of `count` parts from number `first` on. The steps describe them
 * in `parts`, unless that is NULL. With `verify`, they also check the parts' checksums, and that
 * their models are at hand. Nothing is decoded. */
BPK_API bpk_status bpk_inspect_begin(bpk_stream* stream, int64_t first, int64_t count,
                                     bpk_part* parts, int verify, bpk_read** read, bpk_call* call);
/* Works until the read is done (BPK_OK), or needs bytes that bpk_open was not given. Then it
 * returns BPK_NEED_BYTES with `*count` ranges of the stream, valid until the next step. Pass their
 * bytes, one range after another, as `fetched`, which is not kept. Leave out what lies past the
 * end of the stream. The first step takes no bytes. After a failure, only bpk_read_end remains. */
BPK_API bpk_status bpk_read_step(bpk_read* read, const void* fetched, size_t size,
                                 const bpk_range** wanted, size_t* count, bpk_call* call);
/* At any time. It takes NULL. */
BPK_API void bpk_read_end(bpk_read* read);

/* ---- Fitted images (.bpi). Each function takes a whole file, and checks its checksum. ---- */

typedef struct {
  size_t size;
  int width, height;
  int grey; /* whether red, green and blue are equal */
  int tiles, lanes;
  double psnr;       /* that the encoder measured, in dB; infinite if the pixels are exact */
  size_t model_size; /* the bytes of the networks and the header */
  size_t alpha_size; /* the bytes of the alpha; 0 if the image is opaque */
} bpk_image_info;

/* Rows of pixels, from the top, with a byte for each channel. */
typedef struct {
  size_t size;
  int width, height;
  int channels; /* 3 for RGB, without any alpha; 4 for RGBA, not premultiplied */
  void* data;
  int64_t pitch; /* bytes from a row to the next, which may be negative; 0 for no gaps */
} bpk_pixels;

BPK_API bpk_status bpk_image_describe(const void* from, size_t size, bpk_image_info* info,
                                      bpk_call* call);
/* `out` must have the image's width and height. After a failure, its pixels are undefined. */
BPK_API bpk_status bpk_image_decode(const void* from, size_t size, const bpk_pixels* out,
                                    bpk_call* call);
/* Decodes the rectangle of `out`'s size whose top left pixel is (x, y), and no tile outside it. */
BPK_API bpk_status bpk_image_decode_crop(const void* from, size_t size, int x, int y,
                                         const bpk_pixels* out, bpk_call* call);
/* Copies the ICC profile to `to`, unless that is NULL. `*room` is the room there, and then the
 * profile's size, which is 0 if there is none. If the room is too small, the status is BPK_LIMIT.
 */
BPK_API bpk_status bpk_image_profile(const void* from, size_t size, void* to, size_t* room,
                                     bpk_call* call);

/* ---- The parameters of boundpack's filter for HDF5 and netCDF-4. ---- */

#define BPK_HDF5_FILTER 45136
#define BPK_HDF5_MAX_WORDS (12 + 2 * BPK_MAX_KEPT + 2 * BPK_MAX_THRESHOLDS)

/* Fills `words` for H5Pset_filter or nc_def_var_filter, and sets `*count`. Only the mode, bound,
 * floor, effort, `keep`, thresholds and the chunk's valid range count. The bound holds however
 * often HDF5 writes a chunk. If each is `written_once` and whole, say so: smooth data then take far
 * less room, and BPK_POINTWISE_ERROR and BPK_RMSE are allowed. */
BPK_API bpk_status bpk_hdf5_parameters(const bpk_options* options, int written_once,
                                       unsigned words[BPK_HDF5_MAX_WORDS], size_t* count,
                                       bpk_call* call);

#ifdef __cplusplus
}
#endif

#endif
