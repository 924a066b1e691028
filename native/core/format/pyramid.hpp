// The wavelet pyramid: its bands, their quantisers, and what a box needs of them.
#pragma once

#include <memory>

#include "format/band.hpp"

namespace bpk {

constexpr int kMaxLevels = 8, kMaxZSplits = 5;
// In the place of a bias: the levels interpolate linearly, and scale no step.
constexpr int kLinearPyramid = 256;
constexpr int64_t kMaxLevelStep = 1 << 20;

// A set of axes, or which halves a band is the high one of: 4 for z, 2 for y and 1 for x.
using AxisSet = int;
constexpr AxisSet axis_bit(int axis) { return 1 << (kX - axis); }
inline int axis_count(AxisSet axes) { return __builtin_popcount(axes); }

// A level's bands in order. The first, low along every axis, feeds the next level.
std::vector<AxisSet> parities(AxisSet axes);
Index half_shape(Index shape, AxisSet axes, AxisSet parity);

struct Level {
  AxisSet axes;
  Index block;
  int64_t step;
  // Further splits along z of the details that are low along z: a pattern that persists through a
  // time series then ends up in a few planes.
  int z_splits = 0;
};

struct Leaf {
  Geometry geometry;
  Quantiser quantiser;
};

// Levels run from fine to coarse. Bands are listed in that order too, the lowest one last.
class Pyramid {
 public:
  // A detail that is split further has a branch: a pyramid whose bands take its place.
  struct Detail {
    AxisSet parity;
    Index shape;
    size_t first_band;
    std::shared_ptr<const Pyramid> branch;
  };

  // `bias` is in 256ths of a step. `lows` and `highs` count the halvings that lead to a branch.
  Pyramid(const Index& shape, std::vector<Level> levels, int bias, int lows = 0, int highs = 0);

  const Index& shape() const { return shapes_[0]; }
  const std::vector<Level>& levels() const { return levels_; }
  bool is_linear() const { return bias_ == kLinearPyramid; }
  // What each level transforms, and then the lowest band.
  const std::vector<Index>& shapes() const { return shapes_; }
  const std::vector<Detail>& details(size_t level) const { return details_[level]; }
  const std::vector<Leaf>& leaves() const { return leaves_; }
  std::vector<Geometry> geometries() const;

  // `box`, then the part of each level's low band that it depends on.
  // The box lies in what level `first` transforms, and empty ones stand for the finer levels.
  std::vector<Box> windows(const Box& box, size_t first = 0) const;
  // What `box` depends on, in each band from that level's first on.
  std::vector<Box> band_windows(const Box& box, size_t first = 0) const;

  void write(Writer& writer) const;
  static Pyramid read(Reader& reader, const Index& shape, int version);

 private:
  Leaf leaf(const Index& shape, const Level& level, int lows, int highs) const;

  std::vector<Level> levels_;
  int bias_;
  std::vector<Index> shapes_;
  std::vector<std::vector<Detail>> details_;
  std::vector<Leaf> leaves_;
};

}  // namespace bpk
