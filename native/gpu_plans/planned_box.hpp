// Plans a box of a part, up to the point where its cells are ready to be written out.
#pragma once

#include "bands.hpp"

namespace bpk::gpu {

// All that a box's plan depends on, beside the box.
struct BoxOptions {
  int64_t workgroup_bytes;
  bool verified;       // as an uploaded stream is
  bool whole_payload;  // whether to take every block's bytes, in one range
  bool may_be_direct;  // whether the output is a box of words with dense rows

  bool operator==(const BoxOptions& it) const {
    return workgroup_bytes == it.workgroup_bytes && verified == it.verified &&
           whole_payload == it.whole_payload && may_be_direct == it.may_be_direct;
  }
};

struct PlannedBox : Plan {
  PlannedBox(const bpk_stream& stream, const OpenPart& part, const Box& box, BoxOptions options);

  BoxOptions options;
  // The kernels that finish it, but for the traits of their walks, and their record's address.
  Code values, mask;
  int64_t source = 0;
  Frame frame, class_frame;
  // If its blocks write the values themselves, the addresses of the jobs that do. Each starts with
  // the output's place and three strides, which are left to be filled in.
  Numbers direct_jobs;
};

// A stored part's cells lie along x.
AxisMap axes_of(const OpenPart& part);

}  // namespace bpk::gpu
