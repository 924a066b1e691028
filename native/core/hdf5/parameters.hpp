// The HDF5 filter's 32-bit parameters: the user's settings, and then what a dataset adds.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/boxes.hpp"
#include "base/bytes.hpp"
#include "boundpack.h"

namespace bpk::hdf5 {

using Words = std::vector<unsigned>;

struct Chunks {
  bpk_dtype dtype;
  bool big_endian;
  std::optional<std::array<uint8_t, 8>> fill;  // as it lies in a chunk
  Shape shape;

  // NaN if there is none.
  double fill_value() const;
  Words words() const;
  // From those that follow the settings.
  static Chunks read(const Words& words);
};

struct Settings {
  bpk_mode mode = BPK_ABS_ERROR;
  double bound = 0;
  bpk_effort effort = BPK_EFFORT_DEFAULT;
  bool rewritable = true, sealed = false;
  std::array<double, 2> valid_range{-__builtin_inf(), __builtin_inf()};
  std::vector<double> keep;
  double floor = 0;
  std::vector<double> thresholds{};

  bool is_lossy() const { return bound && !sealed; }
  // Unless these chunks keep it anyway. One value too many takes the bound away.
  void add_kept(double value, const Chunks& chunks);
  // For a dataset that takes over another's parameters, and so may be given its decoded values.
  void copy(const Chunks& from, const Chunks& to);

  Words words() const;
  // It throws unless they make sense. No words at all stand for the defaults.
  static Settings read(const Words& words);
};

}  // namespace bpk::hdf5
