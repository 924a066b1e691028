// What the block decoders share: finding a window's blocks, their words, and their cells' places.
#pragma once

#include "block.hpp"

namespace bpk::BOUNDPACK_ISA {

constexpr const char* kBadEnd = "a block does not end where it should";
constexpr const char* kOutOfRange = "a block holds a value outside its band's range";

// A step takes at most three words per lane, and a vector load looks kWidth words ahead.
constexpr int kOverrun = 3 * kLanes + kWidth;

// A copy of a block's words, which a decoder may overrun.
inline const uint16_t* padded_words(const Band& band, const Schedule& schedule,
                                    const BlockRecord& record, const uint8_t* payload,
                                    int64_t payload_bytes, Scratch& memory) {
  if (record.start < 0 || record.words < 0 || record.start + 2 * record.words > payload_bytes)
    throw Corrupt("a block lies outside the payload");
  if (record.states ? record.words < 2 * record.states
                    : record.words != packed_words(band, schedule))
    throw Corrupt("a block has an impossible size");
  uint16_t* words = memory.reserve<uint16_t>(record.words + kOverrun);
  std::memcpy(words, payload + record.start, 2 * record.words);
  std::fill_n(words + record.words, kOverrun, 0);
  for (int64_t state = 0; state < record.states; ++state)
    if (!words[2 * state + 1]) throw Corrupt("a block does not start as it should");
  return words;
}

// Calls write(place in the series, count, target) for the part of each row that lies in `out`.
template <class Write>
INLINE void deliver(const Schedule& schedule, const Index& origin, Cells<int32_t> out,
                    Write write) {
  schedule.each_row([=](int dz, int dy, int dx, int length, int place) {
    const int64_t z = origin[1] + dz, y = origin[2] + dy, x = origin[3] + dx;
    const int64_t first = std::max<int64_t>(x, 0),
                  count = std::min(x + length, out.shape[3]) - first;
    if (z >= 0 && z < out.shape[1] && y >= 0 && y < out.shape[2] && count > 0) {
      int32_t* row = out.row(origin[0], z, y) + first;
      for (int64_t i = 0; i < count; i += 16) prefetch(row, 4 * out.stride[2] + i);
      write(place + (first - x), count, row);
    }
  });
}

// Fills in the window's constant blocks, and calls decode(record, schedule, origin, extent) for
// the others. The origin counts from the window's corner.
template <class Decode>
INLINE void each_coded_block(const Band& band, const BlockRecord* index, const Index& start,
                             Cells<const uint8_t> holes, Quantiser quantiser, Cells<int32_t> out,
                             Decode decode) {
  band.blocks.each_touching(start, out.shape, [&](int64_t number, Index origin) {
    const BlockRecord& record = index[number];
    const Index extent = band.blocks.extent(origin);
    const Schedule schedule(band.layout(), extent);
    for (int axis = 0; axis < 4; ++axis) {
      origin[axis] -= start[axis];
      if (holes && (origin[axis] < 0 || origin[axis] + extent[axis] > holes.shape[axis]))
        throw std::invalid_argument("holes must cover whole blocks");
    }
    if (record.words) return decode(record, schedule, origin, extent);
    const int64_t end = std::min(origin[0] + extent[0], out.shape[0]);
    for (origin[0] = std::max<int64_t>(origin[0], 0); origin[0] < end; ++origin[0])
      deliver(schedule, origin, out,
              [value = restored(quantiser, int32_t(record.seed))](
                  int64_t, int64_t count, int32_t* row) { std::fill_n(row, count, value); });
  });
}

}  // namespace bpk::BOUNDPACK_ISA
