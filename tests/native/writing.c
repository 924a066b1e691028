/* What only a C caller can reach of boundpack.h. It prints each check that fails. */
#include <boundpack.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define CHECK(holds) \
  if (!(holds)) failures++, fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #holds, call.message)

enum { ROWS = 60, COLUMNS = 70, CELLS = ROWS * COLUMNS, ROOM = 8 * CELLS };

static int failures;
static bpk_call call = {.size = sizeof call};
static const int64_t shape[] = {ROWS, COLUMNS};
static float values[CELLS], decoded[CELLS];
static const bpk_array array = {sizeof array, BPK_FLOAT32, 2, shape, values};
static unsigned char stream[ROOM], other[ROOM];
static size_t size;

static bpk_status compress(const bpk_array* in, bpk_options options) {
  options.size = sizeof options, size = ROOM;
  return bpk_compress(in, &options, stream, &size, &call);
}

static int refuses(const bpk_array* in, bpk_options options, const char* cause) {
  return compress(in, options) == BPK_BAD_ARGUMENT && strstr(call.message, cause);
}

static float largest_error(void) {
  bpk_array out = array;
  float largest = 0;
  out.data = decoded;
  CHECK(bpk_decompress(stream, size, &out, &call) == BPK_OK);
  for (int at = 0; at < CELLS; ++at) largest = fmaxf(largest, fabsf(decoded[at] - values[at]));
  return largest;
}

static void check_refusals(void) {
  const int64_t zero_length[] = {8, 0}, negative[] = {4, -1}, huge[] = {INT64_MAX, 2};
  const double no_range[] = {0, NAN};
  const bpk_chunk chunk = {sizeof chunk}, no_ends = {sizeof chunk, NULL, no_range};
  static uint8_t mask[CELLS];
  bpk_array wrong = array;
  CHECK(refuses(&array, (bpk_options){.bound = 1}, "bound must be 0"));
  CHECK(refuses(&array, (bpk_options){.mode = 99}, "no bpk_mode"));
  CHECK(refuses(&array, (bpk_options){.mode = BPK_RMSE, .bound = NAN}, "rmse must be finite"));
  CHECK(refuses(&array, (bpk_options){.mode = BPK_PSNR}, "above 0"));
  CHECK(refuses(&array, (bpk_options){.mode = BPK_POINTWISE_ERROR, .bound = 1}, "below 1"));
  CHECK(refuses(&array, (bpk_options){.mode = BPK_MAX_BYTES, .bound = 9}, "cannot be met"));
  CHECK(refuses(&array, (bpk_options){.mode = BPK_RMSE, .bound = 1, .rewritable = 1}, "not rmse"));
  CHECK(refuses(&array, (bpk_options){.effort = 3}, "no bpk_effort"));
  CHECK(refuses(&array, (bpk_options){.keep_count = 1}, "keep is NULL"));
  CHECK(refuses(&array, (bpk_options){.keep_cells = values, .keep_cell_count = CELLS}, "64"));
  CHECK(refuses(&array, (bpk_options){.block_shape = zero_length}, "block_shape"));
  CHECK(refuses(&array, (bpk_options){.read_shape = negative}, "read_shape"));
  CHECK(refuses(&array, (bpk_options){.part_size = -1}, "part_size"));
  CHECK(refuses(&array, (bpk_options){.mode = BPK_PSNR, .bound = 9, .chunk = &chunk}, "one chunk"));
  CHECK(refuses(&array, (bpk_options){.chunk = &no_ends}, "NaN"));
  CHECK(refuses(NULL, (bpk_options){0}, "NULL"));
  wrong.mask = mask;
  CHECK(refuses(&wrong, (bpk_options){0}, "needs a fill"));
  wrong.data = NULL;
  CHECK(refuses(&wrong, (bpk_options){0}, "data is NULL"));
  wrong.shape = negative;
  CHECK(refuses(&wrong, (bpk_options){0}, "length -1") && !bpk_compress_bound(&wrong, NULL));
  wrong.shape = huge;
  CHECK(refuses(&wrong, (bpk_options){0}, "impossibly large"));
}

static void check_room(void) {
  size_t room = 10;
  CHECK(compress(&array, (bpk_options){0}) == BPK_OK && size <= bpk_compress_bound(&array, NULL));
  memset(other, 7, ROOM);
  CHECK(bpk_compress(&array, NULL, other, &room, &call) == BPK_LIMIT);
  CHECK(room == size && other[10] == 7);
  CHECK(bpk_compress(&array, NULL, other, &room, NULL) == BPK_OK && !memcmp(stream, other, size));
  /* The first pass overruns the bound, in its descriptors. */
  CHECK(compress(&array, (bpk_options){.part_size = 1}) == BPK_OK && largest_error() == 0);
  CHECK(size <= bpk_compress_bound(&array, NULL));
}

static int follow(void* user, double fraction) {
  CHECK(fraction >= *(double*)user);
  *(double*)user = fraction;
  return 0;
}

static void check_steps(bpk_options options) {
  const int64_t strides[] = {4 * COLUMNS, 4};
  double reached = 0;
  bpk_call followed = {.size = sizeof call, .progress = follow, .user = &reached};
  bpk_array part = array;
  bpk_write* write;
  bpk_write_request next;
  options.size = sizeof options, part.data = NULL, part.strides = strides;
  CHECK(bpk_write_begin(&part, &options, &write, &call) == BPK_OK);
  while (!bpk_write_step(write, &part, &next, &followed) && next.action != BPK_WRITE_DONE) {
    if (next.action == BPK_WRITE_WANTS_BOX)
      part.data = values + next.start[0] * COLUMNS + next.start[1], part.shape = next.shape;
    else if (next.offset + next.byte_count <= ROOM)
      memcpy(other + next.offset, next.bytes, next.byte_count);
  }
  bpk_write_end(write);
  CHECK(compress(&array, options) == BPK_OK && reached == 1);
  CHECK(next.offset == size && !memcmp(stream, other, size));
}

static void check_a_wrong_box(void) {
  const bpk_options options = {.size = sizeof options, .part_size = 1000};
  bpk_array shape_only = array;
  bpk_write* write;
  bpk_write_request next;
  shape_only.data = NULL;
  CHECK(bpk_write_begin(&shape_only, &options, &write, &call) == BPK_OK);
  while (!bpk_write_step(write, &array, &next, &call) && next.action != BPK_WRITE_DONE) continue;
  CHECK(strstr(call.message, "shape of the box"));
  CHECK(bpk_write_step(write, &array, &next, &call) && strstr(call.message, "earlier step"));
  bpk_write_end(write);
}

static void check_extent(void) {
  const double fill = -999;
  const bpk_options options = {.size = sizeof options, .keep = &fill, .keep_count = 1};
  const int64_t length = 4;
  float pieces[2][4] = {{1, 2, 3, -999}, {NAN, 4, 7, 9}};
  bpk_extent* extent = NULL;
  double bound = 0;
  for (int number = 0; number < 2; ++number) {
    const bpk_array piece = {sizeof piece, BPK_FLOAT32, 1, &length, pieces[number]};
    CHECK(bpk_measure(&piece, &options, &extent, &call) == BPK_OK);
  }
  CHECK(bpk_resolve_bound(extent, BPK_RANGE_ERROR, 0.25, &bound, &call) == BPK_OK && bound == 2);
  CHECK(bpk_resolve_bound(extent, BPK_RMSE, 0.25, &bound, &call) == BPK_BAD_ARGUMENT);
  bpk_extent_free(extent);
}

static void check_other_bounds(void) {
  const int64_t by_row[] = {ROWS, 1}, wrong[] = {ROWS, 2};
  const double threshold = 0.25;
  double bounds[2 * ROWS];
  bpk_array map = {sizeof map, BPK_FLOAT64, 2, by_row, bounds};
  for (int row = 0; row < 2 * ROWS; ++row) bounds[row] = row < 20 ? 0 : 0.1;

  CHECK(compress(&array, (bpk_options){.mode = BPK_ABS_ERROR, .bound_map = &map}) == BPK_OK);
  const float largest = largest_error();
  CHECK(largest > 0.05 && largest <= 0.1 &&
        !memcmp(values, decoded, 20 * COLUMNS * sizeof *values));
  CHECK(refuses(&array, (bpk_options){.mode = BPK_RMSE, .bound = 1, .bound_map = &map}, "map"));
  bounds[7] = -1;
  CHECK(refuses(&array, (bpk_options){.mode = BPK_ABS_ERROR, .bound_map = &map}, "negative"));
  map.shape = wrong;
  CHECK(refuses(&array, (bpk_options){.mode = BPK_ABS_ERROR, .bound_map = &map}, "length"));
  CHECK(refuses(&array, (bpk_options){.mode = BPK_PSNR, .bound = 40, .per_axes = 4}, "axis"));
  CHECK(refuses(&array, (bpk_options){.mode = BPK_ABS_ERROR, .bound = 1, .floor = 1}, "floor"));

  const bpk_options floored = {.mode = BPK_POINTWISE_ERROR,
                               .bound = 1e-6,
                               .floor = 0.1,
                               .thresholds = &threshold,
                               .threshold_count = 1};
  CHECK(compress(&array, floored) == BPK_OK && largest_error() > 0.05 && largest_error() <= 0.1);
  int crossings = 0;
  for (int at = 0; at < CELLS; ++at)
    crossings += (values[at] > threshold) != (decoded[at] > threshold);
  CHECK(!crossings);
}

int main(void) {
  for (int at = 0; at < CELLS; ++at) values[at] = sinf(at % COLUMNS / 9.f) * (at / COLUMNS + 1);
  check_refusals();
  check_other_bounds();
  check_room();
  check_steps((bpk_options){.mode = BPK_RANGE_ERROR, .bound = 1e-3, .part_size = 1000});
  check_steps((bpk_options){.mode = BPK_MAX_BYTES, .bound = 2000, .part_size = 3000});
  check_steps((bpk_options){.part_size = 2});
  check_steps((bpk_options){.mode = BPK_ABS_ERROR, .bound = 0.1, .effort = BPK_EFFORT_BEST});
  CHECK(largest_error() > 0 && largest_error() <= 0.1);
  check_a_wrong_box();
  check_extent();
  return failures != 0;
}
