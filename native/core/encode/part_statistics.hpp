// A first look at a part: its special cells, its range and a sample of its values.
#pragma once

#include <optional>
#include <vector>

#include "base/cells.hpp"
#include "base/workers.hpp"
#include "encode/device.hpp"
#include "encode/number.hpp"
#include "kernels/kernels.hpp"

namespace bpk {

// The cells that equal a value to keep. A float is first rounded to a float type.
std::vector<uint64_t> kept_patterns(const std::vector<Number>& keep, CellType type);

// Cells of class c > 0 are special, and hold palette()[c - 1]; the rest are ordinary.
// It works out some answers when they are first needed, so only one thread may ask.
class PartStatistics {
 public:
  // The rows of `values` are contiguous and aligned, and it outlives this. `mask` may be absent;
  // its cells stand for `fill`. So may `foreign`, whose cells are another part's.
  PartStatistics(CellType type, Cells<const void> values, Holes mask, std::optional<uint64_t> fill,
                 std::vector<uint64_t> kept, Workers& workers, Holes foreign = {},
                 const std::vector<Number>& thresholds = {});

  const CellType type;
  const Cells<const void> values;
  const std::vector<uint64_t> kept;
  // Unless it is 0, a plan may change values only to its multiples.
  double watermark = 0;
  // What a plan clamps to, if not to the ends of the range.
  std::optional<Number> lower_clamp, upper_clamp;
  // Those among the values. No cell may pass from one of these or below it to above it, or back.
  std::vector<uint64_t> thresholds() const;

  // Absent if no cell is special. It is contiguous.
  const Array<uint8_t>& classes() const { return classes_; }
  const std::vector<uint64_t>& palette() const { return palette_; }
  bool first_is_mask() const { return first_is_mask_; }
  int foreign_class() const { return foreign_class_; }
  int spike_class() const { return spike_class_; }
  // The special cells that a patch must give their own value.
  const std::vector<Index>& spikes() const { return spikes_; }
  // The cells that errors are averaged over.
  int64_t counted() const { return counted_; }
  // The same, less those of undeclared fills.
  int64_t ordinary() const { return counted_ - fill_cells_; }
  // Whether no ordinary cell is left.
  bool empty() const { return scanned_.empty(); }
  bool varies() const { return !empty() && lowest_ < highest_; }
  // An integer with only its top bit set passes for one.
  bool may_have_zeros() const;
  bool keeps(uint64_t pattern) const;

  // These need an ordinary cell.
  const Extremes& extremes() const { return extremes_; }
  Number lowest() const { return lowest_; }
  Number highest() const { return highest_; }
  Number magnitude() const { return std::max(-lowest_, highest_); }
  Exact width() const { return highest_.exact() - lowest_.exact(); }
  const Pairs& pairs() const;
  Pairs draw_pairs(int64_t count) const;
  // Sorted, never empty, and without minus zero.
  const std::vector<Number>& sample() const;
  Number median() const { return sample()[sample().size() / 2]; }
  bool has_three_values() const;
  // The value next to the lowest or the highest one, which must differ.
  Number nearest_other(Number end) const;
  // The ends of the values that lie strictly between two, which swap places if there are none.
  struct Between {
    Number lowest, highest;
    int64_t below, above;  // how many cells lie at the lower limit or beyond it, and at the upper
  };
  Between between(Number low, Number high) const;
  // The ordinary cells that are zero, or equal an end of the range. Where the sample has several,
  // it gives an estimate.
  int64_t count(Number value) const;

  // Makes special cells of a value that counts towards the errors' mean, but needs no grid.
  void mark_fill(Number value);
  // Zeros' bit patterns are far from all others.
  void mark_zeros();
  // Of ordinary cells. They count as a fill's do.
  void mark_spikes(const std::vector<Index>& cells);
  // Makes special cells of the ordinary ones that are not zero in `chosen`, which is contiguous.
  void mark_as(Number value, const uint8_t* chosen);

  // These two probe: see `probing`.
  uint64_t pattern_at(const Index& cell) const {
    return probe(values.device, values.window({cell, cell}, type.size).data, type.size);
  }
  bool is_ordinary(const Index& cell) const {
    const Holes holes = skipped();
    return !holes || !probe(holes.device, holes.window({cell, cell}).data, 1);
  }
  // The special cells, and the non-finite ones that the palette has no room for.
  Holes skipped() const { return uncounted_ ? uncounted_ : classes_; }
  // Calls visit(place in C order, bit pattern) for the ordinary cells, until that gives false.
  // Returns whether it never did. A device's cells come to the host for it.
  template <class Visit>
  bool all_ordinary(Visit visit) const {
    const Array<const void> cells = on_host(values, type.size);
    const Array<const uint8_t> flags = on_host(skipped());
    const uint8_t* const holes = flags.data;
    const CellType own = type;
    const int64_t width = values.shape[kX];
    int64_t place = 0;
    bool going = true;
    each_row(values.shape, [&](int64_t b, int64_t z, int64_t y) {
      const Index first{b, z, y, 0};
      const char* cell =
          static_cast<const char*>(cells.Cells<const void>::window({first, first}, own.size).data);
      for (const int64_t end = place + width; going && place < end; ++place, cell += own.size)
        if (!holes || !holes[place]) going = visit(place, own.load(cell));
    });
    return going;
  }

 private:
  struct Scanned {
    Box piece;
    Extremes extremes;
  };

  void mark_masked(Holes mask, uint64_t fill);
  void mark_foreign(Holes foreign);
  uint8_t new_class(uint64_t pattern);
  int64_t mark(uint64_t pattern);
  void mark_non_finite();
  void measure();
  const Between& next_to_ends() const;
  int64_t zeros() const;

  Workers& workers_;
  const std::vector<Box> pieces_;
  Array<uint8_t> classes_{}, uncounted_{};
  std::vector<uint64_t> palette_;
  std::vector<uint64_t> marked_;  // the patterns that no ordinary cell has any more
  const std::vector<Number> thresholds_;
  std::vector<Index> spikes_;
  bool first_is_mask_ = false;
  int foreign_class_ = 0, spike_class_ = 0;
  int64_t counted_, fill_cells_ = 0;

  std::vector<Scanned> scanned_;  // the pieces that have an ordinary cell
  Extremes extremes_{};
  Number lowest_, highest_;
  mutable std::optional<Pairs> pairs_;
  mutable std::vector<Number> sample_;
  mutable std::optional<Between> next_to_ends_;
  mutable std::optional<int64_t> zeros_;
};

}  // namespace bpk
