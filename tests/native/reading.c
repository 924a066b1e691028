/* Reads many regions at once, and overviews, through boundpack.h. It prints each check that fails.
 */
#include <boundpack.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define CHECK(holds) \
  if (!(holds)) failures++, fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #holds, call.message)

enum { ROWS = 300, COLUMNS = 70, CELLS = ROWS * COLUMNS, ROOM = 8 * CELLS, HEAD = 64 };

static int failures;
static bpk_call call = {.size = sizeof call};
static float whole[ROWS][COLUMNS];
static unsigned char bytes[ROOM], fetched[ROOM];
static bpk_stream* stream;
static size_t fetched_in_all;

static bpk_status finish(bpk_status status, bpk_read* read) {
  if (status != BPK_OK) return status;
  const bpk_range* wanted;
  size_t size = 0, ranges;
  fetched_in_all = 0;
  while ((status = bpk_read_step(read, fetched, size, &wanted, &ranges, &call)) == BPK_NEED_BYTES) {
    for (size = 0; ranges--; size += (wanted++)->size)
      memcpy(fetched + size, bytes + wanted->start, wanted->size);
    fetched_in_all += size;
  }
  bpk_read_end(read);
  return status;
}

static bpk_status read_many(const bpk_slice* slices, const bpk_array* batches, size_t count) {
  bpk_read* read;
  const bpk_status status = bpk_read_many_begin(stream, slices, batches, count, &read, &call);
  return finish(status, read);
}

static const double* missing;
static size_t missing_count;

static bpk_status overview(int level, uint64_t axes, const bpk_slice* slices,
                           const bpk_array* out) {
  bpk_read* read;
  const bpk_status status =
      bpk_overview_begin(stream, level, axes, missing, missing_count, slices, out, &read, &call);
  return finish(status, read);
}

static int refuses(const bpk_slice* slices, const bpk_array* batch, const char* cause) {
  return read_many(slices, batch, 1) == BPK_BAD_ARGUMENT && strstr(call.message, cause);
}

static void check_rows(void) {
  const int64_t rows[] = {250, 3, 250, 4}, shape[] = {4, COLUMNS}, one[] = {1, 1, COLUMNS};
  float found[4][COLUMNS];
  bpk_slice slices[4][2];
  for (int n = 0; n < 4; ++n)
    slices[n][0] = (bpk_slice){rows[n], 1, 1}, slices[n][1] = (bpk_slice){0, COLUMNS, 1};
  bpk_array batch = {sizeof batch, BPK_FLOAT32, 2, shape, found};
  CHECK(read_many(*slices, &batch, 1) == BPK_OK);
  for (int n = 0; n < 4; ++n) CHECK(!memcmp(found[n], whole[rows[n]], sizeof *found));

  /* Once the descriptors are known, four rows take the bytes of two. */
  CHECK(read_many(*slices, &batch, 1) == BPK_OK);
  size_t left = fetched_in_all;
  batch.rank = 3, batch.shape = one;
  for (int n = 0; n < 2; ++n) {
    CHECK(read_many(slices[n], &batch, 1) == BPK_OK);
    left -= fetched_in_all;
  }
  CHECK(!left);
}

static void check_unlike_shapes(void) {
  const bpk_slice slices[] = {{299, 3, -140}, {69, 2, -9}, {5, 0, 1},  {0, 9, 1},
                              {10, 4, 50},    {7, 1, 1},   {11, 4, 1}, {8, 1, 1}};
  const int64_t first[] = {1, 3, 2}, empty[] = {1, 0, 9}, last[] = {2, 4}, across[] = {4, 8};
  float box[3][2], columns[4][2];
  uint8_t mask[2][4];
  memset(mask, 1, sizeof mask);
  const bpk_array batches[] = {{sizeof *batches, BPK_FLOAT32, 3, first, box},
                               {sizeof *batches, BPK_FLOAT32, 3, empty},
                               {sizeof *batches, BPK_FLOAT32, 2, last, columns, across, *mask}};
  CHECK(read_many(slices, batches, 3) == BPK_OK && !memchr(mask, 1, sizeof mask));
  for (int y = 0; y < 3; ++y)
    for (int x = 0; x < 2; ++x) CHECK(box[y][x] == whole[299 - 140 * y][69 - 9 * x]);
  for (int y = 0; y < 4; ++y)
    CHECK(columns[y][0] == whole[10 + 50 * y][7] && columns[y][1] == whole[11 + y][8]);
}

static void check_refusals(void) {
  const bpk_slice slices[] = {{0, 2, 1}, {0, 3, 1}}, outside[] = {{299, 2, 1}, {0, 3, 1}};
  const int64_t shape[] = {1, 2, 3, 2}, turned[] = {1, 3, 2}, negative[] = {-1, 2, 3};
  const int64_t many[] = {INT64_MAX / 2, 2, 3}, far[] = {INT64_MIN, 12, 4};
  float found[12];
  const bpk_array batch = {sizeof batch, BPK_FLOAT32, 3, shape, found};
  bpk_array wrong = batch;
  CHECK(read_many(NULL, NULL, 0) == BPK_OK && read_many(slices, &batch, 1) == BPK_OK);
  CHECK(refuses(NULL, &batch, "slices are NULL") && refuses(slices, NULL, "batches are NULL"));
  CHECK(refuses(outside, &batch, "outside the array"));
  for (wrong.rank = 2; wrong.rank <= 4; wrong.rank += 2) CHECK(refuses(slices, &wrong, "shape"));
  wrong.rank = 0;
  CHECK(refuses(slices, &wrong, "first axis"));
  wrong = batch, wrong.shape = turned;
  CHECK(refuses(slices, &wrong, "shape"));
  wrong.shape = negative;
  CHECK(refuses(slices, &wrong, "negative"));
  wrong.shape = many;
  CHECK(read_many(slices, &wrong, 1) == BPK_LIMIT);
  wrong = batch, wrong.strides = far;
  CHECK(refuses(slices, &wrong, "more memory"));
  wrong = batch, wrong.dtype = BPK_INT32;
  CHECK(refuses(slices, &wrong, "dtype"));
  wrong = batch, wrong.data = NULL;
  CHECK(refuses(slices, &wrong, "no data"));
  wrong = batch, wrong.size = 0;
  CHECK(refuses(slices, &wrong, "size"));
}

static void check_overviews(size_t size) {
  const bpk_slice slices[] = {{1, 2, 1}, {3, 2, 1}}, stepped[] = {{1, 2, 2}, {3, 2, 1}},
                  outside[] = {{37, 2, 1}, {3, 2, 1}};
  const int64_t shape[] = {2, 2}, all[] = {38, 9};
  double means[38][9], mean = 0;
  uint8_t mask[2][2];
  bpk_array out = {sizeof out, BPK_FLOAT64, 2, all, means};
  bpk_info info = {.size = sizeof info};
  CHECK(bpk_describe(stream, &info) == BPK_OK && info.overview_axes == 3);
  CHECK(info.overview_parts == info.parts);
  CHECK(overview(3, 3, NULL, &out) == BPK_OK && fetched_in_all < size * 15 / 100);
  for (int n = 0; n < 64; ++n) mean += whole[8 + n / 8][24 + n % 8] / 64;
  CHECK(fabs(means[1][3] - mean) < 0.01);

  const double expected = means[1][3];
  out.shape = shape, out.mask = *mask;
  CHECK(overview(3, 3, slices, &out) == BPK_OK && means[0][0] == expected);
  CHECK(!mask[0][0] && !mask[0][1] && !mask[1][0] && mask[1][1] == 1 && isnan(means[0][3]));
  const double corner = whole[8][24];
  missing = &corner, missing_count = 1;
  CHECK(overview(3, 3, slices, &out) == BPK_OK && fabs(means[0][0] - expected) < 1);
  missing = NULL;
  CHECK(overview(3, 3, slices, &out) == BPK_BAD_ARGUMENT && strstr(call.message, "missing"));
  missing_count = 0;
  CHECK(overview(3, 3, stepped, &out) == BPK_BAD_ARGUMENT && strstr(call.message, "step"));
  CHECK(overview(3, 3, outside, &out) == BPK_BAD_ARGUMENT && strstr(call.message, "outside"));
  CHECK(overview(3, 3, NULL, &out) == BPK_BAD_ARGUMENT && strstr(call.message, "shape"));
  CHECK(overview(63, 3, slices, &out) == BPK_BAD_ARGUMENT && strstr(call.message, "level"));
  CHECK(overview(3, 4, slices, &out) == BPK_BAD_ARGUMENT && strstr(call.message, "axes"));
  out.dtype = BPK_INT64;
  CHECK(overview(3, 3, slices, &out) == BPK_BAD_ARGUMENT && strstr(call.message, "float32"));
}

int main(void) {
  const int64_t shape[] = {ROWS, COLUMNS}, row[] = {1, COLUMNS};
  const bpk_array array = {sizeof array, BPK_FLOAT32, 2, shape, whole};
  bpk_options options = {.size = sizeof options,
                         .mode = BPK_ABS_ERROR,
                         .bound = 1e-3,
                         .part_size = CELLS * 2 / 3,
                         .read_shape = row};
  for (int at = 0; at < CELLS; ++at) whole[at / COLUMNS][at % COLUMNS] = sinf(at * (at % 97));
  size_t size = ROOM;
  CHECK(bpk_compress(&array, &options, bytes, &size, &call) == BPK_OK);
  CHECK(bpk_decompress(bytes, size, &array, &call) == BPK_OK);
  CHECK(bpk_open(bytes, HEAD, size, &stream, NULL, &call) == BPK_OK);
  if (failures) return 1;
  check_rows();
  check_unlike_shapes();
  check_refusals();
  bpk_close(stream);

  for (int n = 0; n < 64; ++n) whole[16 + n / 8][32 + n % 8] = NAN;
  options.overviews = 1, size = ROOM;
  CHECK(bpk_compress(&array, &options, bytes, &size, &call) == BPK_OK);
  CHECK(bpk_open(bytes, HEAD, size, &stream, NULL, &call) == BPK_OK);
  if (failures) return 1;
  check_overviews(size);
  bpk_close(stream);
  return failures != 0;
}
