/* Writes a stream's values to standard output, in C order and this machine's byte order.
 *
 *     cc bpk2raw.c $(boundpack config --cflags --libs) -o bpk2raw
 *     ./bpk2raw STREAM [MODEL] > values.raw
 */
#include <boundpack.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

static void stop(const char* what, const char* why) {
  fprintf(stderr, "bpk2raw: %s: %s\n", what, why);
  exit(1);
}

static void* read_file(const char* path, size_t* size) {
  FILE* file = fopen(path, "rb");
  char* bytes = NULL;
  size_t room = 1 << 15;
  if (!file) stop(path, "it cannot be opened");
  for (*size = 0; !feof(file); *size += fread(bytes + *size, 1, room - *size, file)) {
    if (ferror(file)) stop(path, "it cannot be read");
    if (room > SIZE_MAX / 2 || !(bytes = realloc(bytes, room *= 2))) stop(path, "out of memory");
  }
  fclose(file);
  return bytes;
}

int main(int count, char** arguments) {
  bpk_call call = {.size = sizeof call};
  bpk_info info = {.size = sizeof info};
  bpk_stream* stream;
  bpk_read* reading;
  const bpk_range* wanted;
  size_t size, ranges;

  if (count < 2 || count > 3) stop("usage", "bpk2raw STREAM [MODEL]");
  const char* path = arguments[1];
  void* bytes = read_file(path, &size);
  if (bpk_open(bytes, size, size, &stream, NULL, &call)) stop(path, call.message);
  if (count == 3) {
    void* model = read_file(arguments[2], &size);
    if (bpk_add_model(stream, model, size, &call)) stop(arguments[2], call.message);
    free(model);
  }

  bpk_describe(stream, &info);
  uint64_t total = (uint64_t)info.cell_bytes; /* the format keeps it below 2^63 */
  for (int axis = 0; axis < info.rank; ++axis) total *= (uint64_t)info.shape[axis];
  bpk_array out = {.size = sizeof out, .dtype = info.dtype, .rank = info.rank, .shape = info.shape};
  if (total >= SIZE_MAX || !(out.data = malloc((size_t)total + 1))) stop(path, "out of memory");

  /* All the bytes are at hand, so one step does the whole read. */
  if (bpk_read_begin(stream, NULL, &out, &reading, &call) ||
      bpk_read_step(reading, NULL, 0, &wanted, &ranges, &call))
    stop(path, call.message);
  bpk_read_end(reading);
  bpk_close(stream);

#ifdef _WIN32
  _setmode(_fileno(stdout), _O_BINARY);
#endif
  if (fwrite(out.data, 1, (size_t)total, stdout) != total || fflush(stdout))
    stop("standard output", "it cannot be written");
  free(out.data);
  free(bytes);
  return 0;
}
