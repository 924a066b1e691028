#include "encode/arithmetic.hpp"

#include <algorithm>

#include "base/boxes.hpp"

namespace bpk {
namespace {

constexpr size_t kFewKeys = 96;  // which comparisons sort faster
constexpr int kDigits = 3;       // bytes; more than these leading ones seldom decide a key's place

void sort_keys(uint64_t* keys, uint64_t* spare, size_t count) {
  if (count <= kFewKeys) return std::sort(keys, keys + count);
  uint64_t least = keys[0], most = keys[0];
  for (size_t i = 0; i < count; ++i)
    least = std::min(least, keys[i]), most = std::max(most, keys[i]);
  const int bits = bit_length(most - least), ignored = std::max(bits - 8 * kDigits, 0);
  uint64_t *from = keys, *to = spare;
  for (int shift = ignored; shift < bits; shift += 8, std::swap(from, to)) {
    size_t starts[257] = {};
    for (size_t i = 0; i < count; ++i) ++starts[((from[i] - least) >> shift & 255) + 1];
    for (int digit = 1; digit < 256; ++digit) starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; ++i) to[starts[(from[i] - least) >> shift & 255]++] = from[i];
  }
  if (from != keys) std::copy_n(from, count, keys);
  for (size_t first = 0, stop = 1; ignored && stop <= count; ++stop) {
    if (stop < count && (keys[stop] - least) >> ignored == (keys[first] - least) >> ignored)
      continue;
    if (stop - first > 1) sort_keys(keys + first, spare, stop - first);
    first = stop;
  }
}

}  // namespace

void radix_sort(std::vector<uint64_t>& keys) {
  std::vector<uint64_t> spare(keys.size());
  sort_keys(keys.data(), spare.data(), keys.size());
}

std::vector<int64_t> spread_places(int64_t count, int64_t total) {
  std::vector<uint64_t> places(size_t(std::min(count, total)));
  for (size_t n = 0; n < places.size(); ++n)
    places[n] = uint64_t(spread_place(int64_t(n), count, total));
  if (total > count) radix_sort(places);
  return {places.begin(), places.end()};
}

}  // namespace bpk
