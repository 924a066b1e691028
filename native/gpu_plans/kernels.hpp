// What a plan must know of the kernels in array/gpu/kernels/: their names and their sizes.
#pragma once

#include "format/band.hpp"
#include "format/tables.hpp"

namespace bpk::gpu {

// codes.py has the same list, and says which traits each family takes.
enum class Family {
  kChecksum,
  kFill,
  kTables,
  kPatterns,
  kUnpack,
  kBlocks,
  kProgram,
  kHalves,
  kQuarters,
  kScatter,
  kCoded,
  kListed,
  kStored,
  kMask,
};

// A kernel's family and then its traits, in four bits each.
class Code {
 public:
  Code() = default;
  explicit Code(Family family) : digits_(uint64_t(family)) {}

  template <class... Traits>
  Code with(Traits... traits) const {
    Code code = *this;
    ((code.digits_ |= uint64_t(traits) << 4 * code.count_++), ...);
    return code;
  }
  uint64_t digits() const { return digits_; }
  Family family() const { return Family(digits_ & 15); }

 private:
  uint64_t digits_ = 0;
  int count_ = 1;
};

// For one workgroup.
constexpr int64_t kFillCells = 1 << 13, kFinishCells = 1 << 13, kPatternLanes = 256;
constexpr int64_t kMergePairs = 1 << 11, kPlaneTileHeight = 64, kPlaneTileWidth = 128;

// A table has a row for each context that can occur, and one for idle lanes.
constexpr int64_t kTableRows = kContexts / 4 + 3 * kFractionLevels + 1;
constexpr int64_t kTableRowWords = kSymbolStride + (kEntryStride + 3) / 4;
constexpr int64_t kStretch = kLanes;            // steps between a block's stores
constexpr int64_t kNarrowReach = 1 << 26;       // of a narrow kernel's band, so that eighths fit
constexpr int64_t kDetailTaps = 14;             // that the kernel for a wavelet's details has
constexpr int64_t kOtherWorkgroupBytes = 1536;  // at most, beside a block's history

inline bool needs_wide_history(const Band& band) {
  return !band.narrow() || std::abs(int64_t(band.low)) >= kNarrowReach;
}

// The weights that the wavelet's details have allow a shorter step.
inline bool is_plain_detail(const Band& band) {
  const Numbers weights = band.weights();
  const auto is_zero = [](int64_t weight) { return !weight; };
  return band.layout() == Layout::kVolume && !band.anchored && band.narrow() && band.low <= 0 &&
         band.high >= 0 &&
         (weights.empty() || std::all_of(weights.begin() + kDetailTaps, weights.end(), is_zero));
}

// What a block's lanes remember. Two widths for each layout keep the kernels few.
struct History {
  Layout layout;
  bool broad, wide;

  static History fitting(Layout layout, int64_t block_width, bool wide) {
    return {layout, layout != Layout::kLine && block_width > usual_width(layout), wide};
  }
  static int64_t usual_width(Layout layout) { return layout == Layout::kVolume ? 64 : 256; }

  int64_t width() const { return broad ? largest_block(layout)[kX] : usual_width(layout); }
  int64_t words() const {
    const int64_t rows = layout == Layout::kVolume ? width() : kStretch + 1;
    const int64_t edges = layout == Layout::kSheet ? 3 * (width() + 4 - kSkew * kLanes) : 0;
    return (rows * (3 + kLanes) + 1 + edges) << wide;
  }
};

}  // namespace bpk::gpu
