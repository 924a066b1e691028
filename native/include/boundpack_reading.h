/* Reading streams: whole, or by region. */
#ifndef BOUNDPACK_READING_H
#define BOUNDPACK_READING_H

#include "boundpack.h"

#ifdef __cplusplus
extern "C" {
#endif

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
} bpk_info;

typedef enum { BPK_PART_STORED, BPK_PART_LATTICE, BPK_PART_WAVELET } bpk_part_kind;
typedef enum {
  BPK_MODEL_NONE, BPK_MODEL_SHIPPED, BPK_MODEL_OUTSIDE, BPK_MODEL_EMBEDDED
} bpk_model_origin;
enum {
  BPK_VALUES, BPK_SPECIAL_CELLS, BPK_CORRECTIONS, BPK_PATCHES, BPK_POINT_OFFSETS, BPK_SECTIONS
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

#ifdef __cplusplus
}
#endif

#endif
