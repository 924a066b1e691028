// Plans the decoding of a box's bands: their jobs, and which kernel takes each block.
#pragma once

#include "plan.hpp"

namespace bpk::gpu {

// A cell's place is `origin` plus its four coordinates times `strides`.
struct Frame {
  int64_t origin = 0;
  Index strides{};

  // One batch or plane has no stride, so that it serves for all that share it.
  static Frame dense(const Box& box, int64_t address = 0);
  int64_t place_of(const Index& cell) const;
};

// The box of a band that is wanted, and where it goes.
struct Window {
  Box box;
  int64_t target;
  Quantiser quantiser{};
};

struct LayerUse {
  int stage = kBlocks;
  bool is_aside = false;
  int64_t holes = -1;  // the address of that record, for a lattice's values with special cells
  // If the blocks go straight to the output: the address of the list of patterns, and its last.
  int64_t patterns = -1, last_point = 0;
};

class BandPlanner {
 public:
  // The plan has taken the selection's bytes. `workgroup_bytes` is the device's limit.
  BandPlanner(Plan& plan, const OpenPart& part, const BlockSelection& selection,
              int64_t workgroup_bytes)
      : plan_(plan), part_(part), selection_(selection), workgroup_bytes_(workgroup_bytes) {}

  // Takes a window for each band, and returns the address of the last one's job, if it has one.
  int64_t add(const Layer& layer, const std::vector<Window>& windows, const LayerUse& use);

 private:
  Plan& plan_;
  const OpenPart& part_;
  const BlockSelection& selection_;
  const int64_t workgroup_bytes_;
};

}  // namespace bpk::gpu
