// Gathers pieces, of any streams, so that one launch of each kernel serves them all.
#pragma once

#include "pieces.hpp"

namespace bpk::gpu {

struct OwnedPiece : Piece {
  int64_t owner;  // the number of its read
};

struct Launch {
  int64_t turn;   // launches with the same one may run side by side
  int64_t slack;  // how many of the later turns need not wait for it
  Code kernel;
  std::shared_ptr<const Model> model;  // if it runs a program
  Output output;
  int64_t groups, first_task, tasks;
};

// Of a stream on the device, in whole words.
struct Copy {
  int64_t owner, segment, start, place, size;
};

// Ranges that the caller must read from a stream's source. Their places count from `base`.
struct Fetch {
  int64_t owner, base;
  std::vector<Range> ranges;
};

struct Batch {
  Batch(const std::vector<Read>& reads, const std::vector<OwnedPiece>& pieces);

  Sizes sizes;
  std::vector<int32_t> jobs;  // and then the tasks
  std::vector<Launch> launches;
  // The blocks' bytes lie in one segment of a stream on the device, or else are put together in a
  // buffer.
  std::optional<Copy> in_place;
  Bytes packed;  // for that buffer's start: the short stretches of streams in memory
  std::vector<Fetch> fetches;
  std::vector<Copy> copies;
};

}  // namespace bpk::gpu
