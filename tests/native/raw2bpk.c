/* Compresses raw values, for test_other_systems.py.
 *
 *     raw2bpk IN OUT DTYPE MODE BOUND EFFORT REWRITABLE KEEPS_ZERO PART_SIZE LENGTH...
 */
#include <boundpack.h>
#include <stdio.h>
#include <stdlib.h>

static char values[1 << 23], stream[1 << 24];

int main(int count, char** words) {
  const double zero = 0;
  int64_t shape[BPK_MAX_RANK];
  bpk_array array = {.size = sizeof array, .dtype = atoi(words[3]), .shape = shape, .data = values};
  bpk_options options = {.size = sizeof options,
                         .mode = atoi(words[4]),
                         .bound = strtod(words[5], NULL),
                         .effort = atoi(words[6]),
                         .rewritable = atoi(words[7]),
                         .keep = &zero,
                         .keep_count = atoi(words[8]),
                         .part_size = atoi(words[9])};
  bpk_call call = {.size = sizeof call, .threads = 2};
  size_t size = sizeof stream;
  FILE *in = fopen(words[1], "rb"), *out = fopen(words[2], "wb");
  for (; 10 + array.rank < count; ++array.rank) shape[array.rank] = atoi(words[10 + array.rank]);
  if (!in || !out || fread(values, 1, sizeof values, in) == sizeof values) return 2;
  if (bpk_compress(&array, &options, stream, &size, &call)) return fputs(call.message, stderr), 1;
  return fwrite(stream, 1, size, out) != size || fclose(out);
}
