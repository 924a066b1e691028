#include "image/entries.hpp"

#include <cstdlib>

namespace bpk::image {
namespace {

constexpr int kReach = 5, kFarthest = 29;  // of a neighbour: along an axis, and squared
constexpr int kContextSizes[] = {0, 1, 2, 4, 6, 12, 24, 48}, kContexts = 8, kFlatSize = 24;
constexpr int kMaxSlotBits = 22, kMaxWeight = 16383;
enum Question { kAsLeft, kAsAbove, kEntryBit, kQuestions };

constexpr auto kPowers = [] {
  std::array<uint32_t, kContextSizes[kContexts - 1]> powers{};
  uint32_t power = 1;
  for (uint32_t& it : powers) it = power *= 0x2c9277b5u;
  return powers;
}();

// A binary arithmetic coder. It decodes if it is given bytes, and otherwise writes them.
class BitCoder {
 public:
  explicit BitCoder(ByteSpan given) : given_(given) {
    for (int i = 0; i < 4; ++i) take_byte();
  }

  // `chance` is that of a 1, in 65,536. A decoder ignores `bit`.
  bool code(int chance, bool bit) {
    const uint32_t middle = low_ + uint32_t(uint64_t(high_ - low_) * uint32_t(chance) >> 16);
    if (given_.size) bit = value_ <= middle;
    bit ? high_ = middle : low_ = middle + 1;
    for (; !((low_ ^ high_) >> 24); low_ <<= 8, high_ = high_ << 8 | 255)
      given_.size ? take_byte() : written_.push_back(uint8_t(low_ >> 24));
    return bit;
  }

  Bytes finish() {
    written_.push_back(uint8_t((low_ >> 24) + 1));
    return std::move(written_);
  }

 private:
  void take_byte() { value_ = value_ << 8 | (taken_ < given_.size ? given_.data[taken_++] : 0); }

  const ByteSpan given_;
  int64_t taken_ = 0;
  uint32_t low_ = 0, high_ = ~0u, value_ = 0;
  Bytes written_;
};

// The odds double for each 1,024, and rise evenly in between.
int chance_of(int weight) {
  const int size = std::min(std::abs(weight) >> 2, 3839);
  const int lesser = (1 << 24) / (((256 + (size & 255)) << (size >> 8)) + 256);
  return weight > 0 ? 65536 - lesser : lesser;
}

class EntryCoder {
 public:
  EntryCoder(Size size, int most, ByteSpan given)
      : bits(given),
        padded_(Array<uint8_t>::zeros({1, size.height + kReach, size.width + 2 * kReach, 1})),
        most_(most),
        slot_bits_(std::min(bit_length(uint64_t(size.area())) + 2, kMaxSlotBits)),
        slots_(Array<uint16_t>::zeros({1, 1, 1, 1 << slot_bits_})) {
    entries =
        padded_.window({{0, kReach, kReach, 0}, {1, kReach + size.height, kReach + size.width, 1}});
    int count = 0;
    for (int distance = 1; distance <= kFarthest; ++distance)
      for (int up = 0; up <= kReach; ++up)
        for (int right = -kReach; right <= (up ? kReach : -1); ++right)
          if (up * up + right * right == distance) neighbours_[count++] = right - up * pitch();
  }

  // A decoder fills in the entries.
  void code_rows(int64_t rows) {
    const int up = pitch();
    for (int64_t y = 0; y < rows; ++y) {
      bool in_run = false;  // then only the neighbours that come into view can end the flatness
      for (uint8_t *at = entries.row(0, y, 0), *end = at + entries.shape[2]; at < end; ++at) {
        const auto is_as_left = [at](int offset) { return at[offset] == at[-1]; };
        const bool flat = in_run ? is_as_left(3 - up) && is_as_left(3 - 2 * up) &&
                                       is_as_left(2 - 3 * up) && is_as_left(-4 * up)
                                 : std::all_of(neighbours_, neighbours_ + kFlatSize, is_as_left);
        in_run = flat && code_run(is_as_left(0));
        *at = in_run ? at[-1] : code_entry(at, flat);
      }
    }
  }

  BitCoder bits;
  Array<uint8_t> entries;

 private:
  int pitch() const { return int(padded_.stride[1]); }

  bool code_run(bool goes_on) {
    const int chance = chance_of(run_weight_);
    goes_on = bits.code(chance, goes_on);
    run_weight_ += ((goes_on << 16) - chance + 255) >> 8;
    run_weight_ = std::clamp(run_weight_, -kMaxWeight, kMaxWeight);
    return goes_on;
  }

  uint8_t code_entry(const uint8_t* at, bool flat) {
    uint32_t hash = 0;
    for (int context = 0, i = 0; context < kContexts; hashes_[context++] = hash)
      for (; i < kContextSizes[context]; ++i) hash += (at[neighbours_[i]] + 1u) * kPowers[i];
    const uint8_t left = at[-1], above = at[-pitch()];
    if (!flat && ask(kAsLeft, 256, *at == left)) return left;
    if (above != left && ask(kAsAbove, 257, *at == above)) return above;
    const int length = bit_length(uint64_t(most_));
    int node = 1;
    for (int place = length; place--;) node = 2 * node + ask(kEntryBit, node, *at >> place & 1);
    expect(node - (1 << length) <= most_, "a pixel's entry is not in the palette");
    return uint8_t(node - (1 << length));
  }

  // A slot has a check on its context, and the last seven answers there behind a leading 1.
  bool ask(Question question, int node, bool answer) {
    uint16_t* slots[kContexts];
    int16_t* weights[kContexts];
    int histories[kContexts], checks[kContexts], sum = 0;
    // Most slots miss the cache, so all are fetched before any is needed.
    for (int context = 0; context < kContexts; ++context) {
      uint32_t key = (hashes_[context] + uint32_t(node * kContexts + context)) * 0x9e3779b1u;
      key = (key ^ key >> 15) * 0x9e3779b1u;
      __builtin_prefetch(slots[context] = slots_.data + (key >> (32 - slot_bits_)));
      checks[context] = key >> (24 - slot_bits_) & 255;
    }
    for (int context = 0; context < kContexts; ++context) {
      const int kept = *slots[context] ^ checks[context] << 8;
      histories[context] = 1 + (kept - 1) * (unsigned(kept - 1) < 255);
      sum += *(weights[context] = &weights_[question][context][histories[context]]);
    }
    const int chance = chance_of(sum);
    answer = bits.code(chance, answer);
    const int change = ((answer << 16) - chance + 256) >> 9;
    for (int context = 0; context < kContexts; ++context) {
      *weights[context] = int16_t(std::clamp(*weights[context] + change, -kMaxWeight, kMaxWeight));
      const int longer = 2 * histories[context] + answer;
      *slots[context] =
          uint16_t(checks[context] << 8 | (longer > 255 ? 128 | longer % 128 : longer));
    }
    return answer;
  }

  const Array<uint8_t> padded_;
  const int most_, slot_bits_;
  const Array<uint16_t> slots_;
  int neighbours_[kContextSizes[kContexts - 1]], run_weight_ = 0;
  uint32_t hashes_[kContexts];
  int16_t weights_[kQuestions][kContexts][256] = {};
};

}  // namespace

Bytes encode_entries(Cells<const uint8_t> entries, int most) {
  EntryCoder coder({int(entries.shape[1]), int(entries.shape[2])}, most, {});
  copy_cells(entries, coder.entries, 1);
  coder.code_rows(entries.shape[1]);
  return coder.bits.finish();
}

Array<uint8_t> decode_entries(const CodedEntries& coded, const TilePart& part) {
  if (!coded.most || !coded.tiles[size_t(part.number)].size) return {};
  EntryCoder coder(part.tile_size, coded.most, coded.tiles[size_t(part.number)]);
  coder.code_rows(part.in_tile.stop[1]);
  return coder.entries.window(part.in_tile);
}

void decode_entries(const Stream& stream, const CodedEntries& coded, Crop crop, Cells<uint8_t> out,
                    Workers& workers) {
  workers.each(stream.tiles_of(crop).area(), [&](int64_t place) {
    const TilePart part = stream.part(crop, place);
    const Array<uint8_t> entries = decode_entries(coded, part);
    copy_cells(entries ? entries : Array<uint8_t>::zeros(part.in_crop.shape()),
               out.window(part.in_crop), 1);
  });
}

}  // namespace bpk::image
