// The means of a wavelet part's blocks, from the bands that are low along the axes that shrink.
// They are those that the part would have without its other bands, its corrections and its patches.
#pragma once

#include "decode/averaging.hpp"
#include "decode/class_counts.hpp"

namespace bpk {

class LowBands {
 public:
  // For a `share` of the part's tile, in the array's blocks of 2^shifts. None if no band can be
  // left out. The header and the part must outlive it.
  static std::optional<LowBands> of(const Header& header, const CodedPart& part, const Region& tile,
                                    const Region& share, const Shape& shifts,
                                    const Values& missing);

  void select(BlockSelection& selection) const;
  // How many it decodes, in all its bands.
  int64_t cells() const;
  int64_t scratch_bytes(int threads) const;
  // `part` has the selected blocks.
  Sums add_up(const LoadedPart& part, Workers& workers, const Progress& progress) const;

 private:
  // What a level of a pyramid transforms, or with no pyramid one band.
  struct Term {
    const Pyramid* pyramid;
    size_t first_band, level;
    std::vector<BandFilter> filters;  // for each axis

    Box window() const;
  };
  using Ways = std::array<std::vector<Halving>, 4>;

  LowBands(const Header& header, const CodedPart& part, Region share, Shape shifts)
      : header_(&header), part_(&part), share_(std::move(share)), shifts_(std::move(shifts)) {}

  std::array<int, 4> place_blocks(const Region& tile);
  void add_term(const Pyramid* pyramid, size_t first_band, size_t level, const Ways& ways);
  Array<double> points_of(const Term& term, const LoadedPart& part, Workers& workers) const;
  KnownCells known(Cells<const double> means, const double* counts) const;

  const Header* header_;
  const CodedPart* part_;
  Region share_;
  Shape shifts_;
  LeftOut left_out_;
  PartBlocks blocks_{};  // that the bands give; the overview's may be larger
  std::vector<Term> terms_;
};

}  // namespace bpk
