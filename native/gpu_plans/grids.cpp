#include "grids.hpp"

#include <numeric>

namespace bpk::gpu {
namespace {

// As most are: numbers of 31 bits, that are all normal as a float of at most four bytes.
bool is_modest(const Grid& grid) {
  if (!grid.linear || !grid.is_float() || grid.size == 8) return false;
  const auto first = int64_t(grid.origin), last = int64_t(grid.origin + grid.last * grid.step);
  const int length = bit_length(uint64_t(std::max(-first, last))), least = grid.min_exponent();
  return length < 32 && least <= grid.exponent && grid.exponent < 2 - least - length;
}

// An unsigned number that sorts as the value does.
uint64_t key_of(const Grid& grid, uint64_t pattern) {
  if (grid.is_float())
    return pattern ^ (pattern & grid.sign_bit() ? grid.all_bits() : grid.sign_bit());
  if (!grid.linear) return grid.order(pattern);
  return (grid.kind == 'i' ? uint64_t(grid.sign_extended(pattern)) : pattern) ^ uint64_t(1) << 63;
}

}  // namespace

Code with_grid(Code kernel, const Grid& grid) {
  return kernel.with(std::string_view("fbiu").find(grid.kind), grid.size, grid.linear,
                     grid.low_bits > 0, !grid.substitutes.empty(), is_modest(grid));
}

int64_t record_grid(Jobs& jobs, const Grid& grid) {
  const int64_t address = jobs.record_pairs(
      {grid.origin, grid.step, grid.last, key_of(grid, grid.lowest), key_of(grid, grid.highest)});
  jobs.record({grid.low_bits, grid.exponent, int64_t(grid.substitutes.size())});
  for (const auto& [from, to] : grid.substitutes) jobs.record_pairs({from, to});
  return address;
}

int64_t record_palette(Jobs& jobs, const CodedPart& part) {
  const int64_t address = jobs.record_pairs({0});
  if (part.special)
    for (uint64_t pattern : part.special->palette) jobs.record_pairs({pattern});
  return address;
}

int64_t record_progression(Jobs& jobs, const CodedPart& part, const Box& box) {
  const Progression& it = *part.progression;
  uint64_t sizes[] = {it.start, it.step};
  int exponents[] = {0, 0};
  for (int n = 0; part.grid.is_float() && n < 2; ++n) {
    const double fraction = std::frexp(kDouble.to_double(sizes[n]), &exponents[n]);
    sizes[n] = uint64_t(std::abs(fraction) * 0x1p53), exponents[n] -= 53;
  }
  const int64_t address = jobs.record_pairs({sizes[0], sizes[1]});
  jobs.record({exponents[0], exponents[1], int64_t(it.start >> 63), int64_t(it.step >> 63),
               std::inner_product(box.start.begin(), box.start.end(), it.slopes.begin(),
                                  int64_t(it.first))});
  jobs.record(it.slopes);
  jobs.record({box.shape()[kZ], box.shape()[kY], box.shape()[kX]});
  return address;
}

}  // namespace bpk::gpu
