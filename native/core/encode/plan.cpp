#include "encode/plan.hpp"

#include <tuple>

namespace bpk {
namespace {

auto fields(const Grid& it) {
  return std::tie(it.kind, it.size, it.linear, it.origin, it.step, it.exponent, it.last,
                  it.low_bits, it.lowest, it.highest, it.substitutes, it.correction);
}

auto fields(const Plan& it) {
  return std::tie(it.transform, it.deepen, it.step, it.rounding, it.flat, it.block_size,
                  it.rate_weight, it.rerounding, it.reach, it.up, it.nest, it.special, it.shift,
                  it.min_shift, it.max_shift, it.slides);
}

}  // namespace

bool Plan::operator==(const Plan& other) const {
  return fields(grid) == fields(other.grid) && fields(*this) == fields(other);
}

}  // namespace bpk
