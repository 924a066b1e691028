// Cuts what a read takes from a part into pieces that are each worth, and fit, one plan.
#pragma once

#include "planned_box.hpp"
#include "walks.hpp"

namespace bpk::gpu {

// A stream that has been verified and lies on the device, to be read many times.
struct Upload {
  std::vector<SharedPart> parts;
  // The last plan for the whole of each part; under lock_caches().
  std::vector<std::shared_ptr<const PlannedBox>> plans;
};

// What is taken along one axis. The indices rise.
struct Taken {
  int64_t start, step, count;
  int64_t placed;  // where the first goes in the result

  int64_t last() const { return start + (count - 1) * step; }
};

struct Read {
  bpk_stream* stream;
  Budget budget;
  int64_t segment_size;  // of its memory on the device, or 0 if it is not there
  Upload* upload;        // or null
  std::vector<Taken> sides;
  Target values;
  std::optional<Target> mask;

  bool is_in_memory() const { return stream->head.size == stream->total; }
};

struct Setting {
  int64_t buffer_bytes, workgroup_bytes;  // the device's limits
  int64_t room;                           // bytes of any buffer that a batch should keep to
  bool may_be_direct = false;
};

// Where a box's blocks write their values.
struct DirectOutput {
  Output output;
  Index window;  // the first cell's place, and the strides of batch, z and y
};

struct Piece {
  std::shared_ptr<const PlannedBox> plan;
  Jobs walks;  // which follow the plan's
  DirectOutput direct;
};

// What is thrown if one cell needs more than the device allows.
struct BufferTooSmall {
  int64_t needed, allowed;
};

// Each keeps within the setting's room, if cutting it further can bring that about.
void add_pieces(std::vector<Piece>& pieces, const Read& read, const OpenPart& part,
                const std::vector<Taken>& sides, const Setting& setting);

}  // namespace bpk::gpu
