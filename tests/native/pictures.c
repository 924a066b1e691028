/* Decodes a picture through boundpack.h, and writes its RGB and then its profile. It prints each
 * check that fails. */
#include <boundpack.h>
#include <stdio.h>
#include <string.h>

#define CHECK(holds) \
  if (!(holds)) failures++, fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #holds, call.message)

enum { ROOM = 1 << 16, GAP = 5, UNTOUCHED = 77 };

static int failures;
static bpk_call call = {.size = sizeof call};
static unsigned char file[ROOM], rgb[ROOM], rgba[ROOM], profile[ROOM];
static size_t size;

static int refuses(bpk_pixels out, bpk_status status, const char* cause) {
  return bpk_image_decode(file, size, &out, &call) == status && strstr(call.message, cause);
}

static int cancel(void* user, double fraction) { return 1; }

/* From the bottom up, with a gap after each row. */
static void check_rgba(int width, int height) {
  const int pitch = 4 * width + GAP;
  const bpk_pixels out = {sizeof out, width, height, 4, rgba + (height - 1) * pitch, -pitch};
  memset(rgba, UNTOUCHED, ROOM);
  CHECK(bpk_image_decode(file, size, &out, &call) == BPK_OK);
  for (int y = 0; y < height; ++y) {
    const unsigned char* row = rgba + (height - 1 - y) * pitch;
    for (int x = 0; x < width; ++x)
      CHECK(!memcmp(row + 4 * x, rgb + 3 * (y * width + x), 3) && row[4 * x + 3] == 255);
    CHECK(row[4 * width] == UNTOUCHED && row[pitch - 1] == UNTOUCHED);
  }
}

static void check_crop(int width, int height) {
  const int x = width / 2, y = height / 2;
  const bpk_pixels out = {sizeof out, width - x, height - y, 3, rgba, 0};
  CHECK(bpk_image_decode_crop(file, size, x, y, &out, &call) == BPK_OK);
  for (int row = 0; row < out.height; ++row)
    CHECK(!memcmp(rgba + 3 * row * out.width, rgb + 3 * ((y + row) * width + x), 3 * out.width));
  CHECK(bpk_image_decode_crop(file, size, x + 1, y, &out, &call) == BPK_BAD_ARGUMENT);
  CHECK(bpk_image_decode_crop(file, size, x, -1, &out, &call) == BPK_BAD_ARGUMENT);
}

static void check_refusals(const bpk_pixels sound) {
  bpk_pixels out = sound;
  out.width++;
  CHECK(refuses(out, BPK_BAD_ARGUMENT, "image's size"));
  out = sound, out.channels = 2;
  CHECK(refuses(out, BPK_BAD_ARGUMENT, "channels"));
  out = sound, out.pitch = 3 * out.width - 1;
  CHECK(refuses(out, BPK_BAD_ARGUMENT, "shorter than a row"));
  out.pitch = INT64_MIN;
  CHECK(refuses(out, BPK_BAD_ARGUMENT, "impossibly large"));
  call.max_work_bytes = 20;
  CHECK(refuses(sound, BPK_LIMIT, "working memory"));
  call.max_work_bytes = 0, call.progress = cancel, call.threads = 1;
  CHECK(refuses(sound, BPK_CANCELLED, "cancelled"));
  call.progress = NULL, file[size / 2] ^= 1;
  CHECK(refuses(sound, BPK_CORRUPT, "checksum"));
}

int main(int count, char** words) {
  size = fread(file, 1, ROOM, fopen(words[1], "rb"));
  bpk_image_info info = {.size = sizeof info};
  CHECK(bpk_image_describe(file, size, &info, &call) == BPK_OK && info.psnr == 31.5);
  const bpk_pixels out = {sizeof out, info.width, info.height, 3, rgb, 0};
  CHECK(bpk_image_decode(file, size, &out, &call) == BPK_OK);
  fwrite(rgb, 3, info.width * info.height, stdout);

  size_t room = 0, scant = 1;
  CHECK(bpk_image_profile(file, size, NULL, &room, &call) == BPK_OK);
  CHECK(bpk_image_profile(file, size, profile, &scant, &call) == BPK_LIMIT && scant == room);
  CHECK(bpk_image_profile(file, size, profile, &room, &call) == BPK_OK);
  fwrite(profile, 1, room, stdout);

  /* Room for one small tile at a time, and more threads than that. */
  if (info.tiles > 1) call.max_work_bytes = 40000, call.threads = 3;
  check_rgba(info.width, info.height);
  check_crop(info.width, info.height);
  check_refusals(out);
  return failures != 0;
}
