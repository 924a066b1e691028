// The functions of boundpack.h for fitted images.
#include <algorithm>

#include "api/call.hpp"
#include "image/tile_coder.hpp"

using namespace bpk;

namespace {

image::Stream given_image(const void* bytes, size_t size) {
  require(bytes || !size, "the bytes are NULL");
  require(uint64_t(size) <= uint64_t(PTRDIFF_MAX), "the size is impossibly large");
  return image::Stream({bytes, int64_t(size)});
}

Cells<uint8_t> given_pixels(const bpk_pixels* out) {
  require(out && out->size >= sizeof *out, "bpk_pixels.size is not its size");
  require(out->data, "the output is NULL");
  require(out->channels == 3 || out->channels == 4, "the output must have 3 channels or 4");
  require(out->width > 0 && out->height > 0, "the output is empty");
  const int64_t row = int64_t(out->width) * out->channels, pitch = out->pitch ? out->pitch : row;
  const int64_t farthest = PTRDIFF_MAX / out->height;
  require(pitch >= row || pitch <= -row, "the pitch is shorter than a row");
  require(pitch <= farthest && pitch >= -farthest, "the pitch is impossibly large");
  return {static_cast<uint8_t*>(out->data),
          {1, out->height, out->width, out->channels},
          {0, pitch, out->channels, 1}};
}

}  // namespace

bpk_status bpk_image_describe(const void* from, size_t size, bpk_image_info* info,
                              bpk_call* given) {
  return guarded(given, [&](Call&) {
    require(info && info->size >= sizeof *info, "bpk_image_info.size is not its size");
    const image::Stream stream = given_image(from, size);
    info->width = stream.size.width, info->height = stream.size.height;
    info->grey = stream.model.architecture.channels == 1;
    info->tiles = int(stream.tiles()), info->lanes = stream.form.lanes;
    info->psnr = stream.psnr, info->model_size = size_t(stream.model_bytes);
    info->alpha_size = size_t(stream.alpha_bytes);
  });
}

bpk_status bpk_image_profile(const void* from, size_t size, void* to, size_t* room,
                             bpk_call* given) {
  return guarded(given, [&](Call&) {
    require(room, "there is no place for the size");
    const Bytes profile = given_image(from, size).profile();
    const size_t offered = *room;
    *room = profile.size();
    if (!to) return;
    if (profile.size() > offered)
      fail(BPK_LIMIT, "the colour profile takes " + with_commas(profile.size()) + " bytes");
    std::copy(profile.begin(), profile.end(), static_cast<uint8_t*>(to));
  });
}

bpk_status bpk_image_decode(const void* from, size_t size, const bpk_pixels* out, bpk_call* given) {
  return guarded(given, [&](Call& call) {
    const Cells<uint8_t> cells = given_pixels(out);
    const image::Stream stream = given_image(from, size);
    require(out->width == stream.size.width && out->height == stream.size.height,
            "the output is not of the image's size");
    image::decode_image(stream, 0, 0, cells, call.max_work_bytes, call.workers, call.progress);
  });
}

bpk_status bpk_image_decode_crop(const void* from, size_t size, int x, int y, const bpk_pixels* out,
                                 bpk_call* given) {
  return guarded(given, [&](Call& call) {
    const Cells<uint8_t> cells = given_pixels(out);
    image::decode_image(given_image(from, size), y, x, cells, call.max_work_bytes, call.workers,
                        call.progress);
  });
}
