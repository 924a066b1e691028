#include "encode/responses.hpp"

#include "kernels/kernels.hpp"

namespace bpk {
namespace {

constexpr int64_t kCombs = 8;  // coefficients this far apart touch no cell in common

void list_halvings(const Pyramid& pyramid, std::array<Halvings, 4> before,
                   std::vector<std::array<Halvings, 4>>& found) {
  for (size_t level = 0; level < pyramid.levels().size(); ++level) {
    const auto to_half = [&](AxisSet parity) {
      std::array<Halvings, 4> after = before;
      for (int axis : {kZ, kY, kX})
        if (pyramid.levels()[level].axes & axis_bit(axis))
          after[axis].push_back(parity & axis_bit(axis));
      return after;
    };
    for (const Pyramid::Detail& detail : pyramid.details(level))
      if (detail.branch)
        list_halvings(*detail.branch, to_half(detail.parity), found);
      else
        found.push_back(to_half(detail.parity));
    before = to_half(0);
  }
  found.push_back(before);
}

// Row r is what every `kCombs`th coefficient from r on adds up to, after the halvings from `done`
// on.
Array<int32_t> merged_combs(int64_t length, const Halvings& halvings, size_t done) {
  const auto combs = Array<int32_t>::zeros({1, 1, kCombs, length});
  if (done == halvings.size()) {
    for (int64_t index = 0; index < length; ++index)
      combs.row(0, 0, index % kCombs)[index] = 1 << kResponseBits;
    return combs;
  }
  const bool high = halvings[done];
  const auto taken = merged_combs((length + !high) / 2, halvings, done + 1);
  const auto other = Array<int32_t>::zeros({1, 1, kCombs, (length + high) / 2});
  kernels().merge_rows(high ? other : taken, high ? taken : other, 0, combs);
  return combs;
}

}  // namespace

std::vector<std::array<Halvings, 4>> halvings_of(const Pyramid& pyramid) {
  std::vector<std::array<Halvings, 4>> found;
  list_halvings(pyramid, {}, found);
  return found;
}

int64_t Responses::reach_of(const Halvings& halvings) {
  return halvings.size() == 1 ? 3 + halvings[0] : halvings.empty() ? 0 : (2 << halvings.size()) - 1;
}

Responses::Responses(int64_t length, const Halvings& halvings)
    : spacing_(1 << halvings.size()), offset_(0), reach_(reach_of(halvings)) {
  int64_t count = length;
  for (size_t done = 0; done < halvings.size(); ++done)
    count = (count + !halvings[done]) / 2, offset_ += int64_t(halvings[done]) << done;
  core_ = std::min<int64_t>(reach_, spacing_ * 5 / 4);
  width_ = ceil_div(2 * reach_ + 1, kRippleLanes) * kRippleLanes;
  weights_.resize(size_t(count * width_));
  const Array<int32_t> combs = merged_combs(length, halvings, 0);
  for (int64_t index = 0; index < count; ++index) {
    const int64_t first = centre(index) - reach_, stop = std::min(first + 2 * reach_ + 1, length);
    for (int64_t cell = std::max<int64_t>(first, 0); cell < stop; ++cell)
      weights_[size_t(index * width_ + cell - first)] =
          int16_t(std::clamp(combs.row(0, 0, index % kCombs)[cell], -INT16_MAX, +INT16_MAX));
  }
}

}  // namespace bpk
