// Fitted images, for js/src/image.ts and image_plan.ts.
#include <cstdlib>
#include <cstring>

#include "api/call.hpp"
#include "exports.hpp"
#include "image/gpu_plan.hpp"

namespace bpk::wasm {
namespace {

// Rows of RGBA without gaps, cut into as many buffers as it takes.
std::vector<image::PixelTarget> rgba_targets(image::Size size, int64_t buffer_bytes) {
  std::vector<image::PixelTarget> targets;
  const int64_t total = 4 * size.area();
  for (int64_t start = 0; start < total; start += buffer_bytes)
    targets.push_back({4, -start, 4 * size.width, 4, 1, std::min(buffer_bytes, total - start)});
  return targets;
}

void add_results(std::initializer_list<double> numbers) {
  results().insert(results().end(), numbers);
}

}  // namespace

// Gives the width, the height, and the sizes of the profile and the alpha.
EXPORT(describeImage) int describe_image(const void* bytes, size_t size) {
  bpk_image_info info{};
  info.size = sizeof info;
  size_t profile_size = 0;
  bpk_status status = bpk_image_describe(bytes, size, &info, call());
  if (status == BPK_OK) status = bpk_image_profile(bytes, size, nullptr, &profile_size, call());
  results() = {double(info.width), double(info.height), double(profile_size),
               double(info.alpha_size)};
  return status;
}

EXPORT(copyProfile) int copy_profile(const void* bytes, size_t size, void* to, size_t room) {
  return bpk_image_profile(bytes, size, to, &room, call());
}

EXPORT(decodeImage)
int decode_rgba(const void* bytes, size_t size, void* to, int x, int y, int width, int height) {
  const bpk_pixels out{sizeof out, width, height, 4, to, 0};
  return bpk_image_decode_crop(bytes, size, x, y, &out, call());
}

// Gives nothing if the limits are too low. Otherwise: the address and size of the image's words,
// which the caller frees; the sizes of the model and the working memory; and a list of the targets'
// sizes. Then for each launch: the address and size of its kernel's name, its target, its
// workgroups, and a list of its arguments. A list starts with its length.
EXPORT(planImage)
int plan_image(const void* bytes, size_t size, int x, int y, int width, int height,
               double buffer_bytes, double work_bytes, double trips) {
  return guarded(call(), [&](Call& own) {
    const image::Stream stream({bytes, int64_t(size)});
    const image::GpuPlan plan(stream, {y, x, {height, width}},
                              {int64_t(buffer_bytes), int64_t(work_bytes), int64_t(trips)});
    results().clear();
    if (!plan.fits()) return;
    const auto targets = rgba_targets({height, width}, int64_t(buffer_bytes));
    add_results(
        {0, 0, double(plan.model_bytes()), double(plan.work_bytes()), double(targets.size())});
    for (const image::PixelTarget& it : targets) results().push_back(double(it.size));
    for (int64_t batch = 0; batch < plan.batches(); ++batch) {
      for (const auto& [kernel, target, groups, arguments] : plan.launches(batch, targets)) {
        add_results({address_of(kernel), double(std::strlen(kernel)), double(target),
                     double(groups), double(arguments.size())});
        results().insert(results().end(), arguments.begin(), arguments.end());
      }
    }
    const std::vector<int32_t> words = plan.words({own.max_work_bytes}, own.workers);
    void* const copy = std::malloc(4 * words.size());
    if (!copy) throw std::bad_alloc();
    std::memcpy(copy, words.data(), 4 * words.size());
    results()[0] = address_of(copy), results()[1] = double(4 * words.size());
  });
}

}  // namespace bpk::wasm
