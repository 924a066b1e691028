// What a read does with one part, once its descriptor is parsed.
#pragma once

#include "decode/block_selection.hpp"
#include "decode/selections.hpp"
#include "decode/stream.hpp"

namespace bpk {

class PartJob {
 public:
  virtual ~PartJob() = default;
  // The payload is verified. If `is_small`, each thread may take as much scratch as the job named.
  virtual void run(const LoadedPayload& payload, bool is_small, Workers& workers,
                   const Progress& progress) const = 0;

  Extract extract;  // what it needs of the payload
  int64_t scratch_bytes = 0;
  int64_t kept_bytes = 0;  // of those, what it holds from its run until the read finishes it
  int64_t effort = 0;      // in cells that tables would decode in the same time
};

// The stream and the part must outlive these. `shares` are what to take from the part.
std::unique_ptr<PartJob> coded_part_job(bpk_stream& stream, const OpenPart& part, Selections shares,
                                        int threads, Budget budget, bool marks_classes = false);
std::unique_ptr<PartJob> stored_part_job(const bpk_stream& stream, const OpenPart& part,
                                         Selections shares);

}  // namespace bpk
