// Decodes what one selection takes from a coded part.
#pragma once

#include "decode/loaded_part.hpp"
#include "decode/selection.hpp"

namespace bpk {

class ShareDecoder {
 public:
  struct Needs {
    int64_t scratch_bytes = 0;
    int64_t effort = 0;  // in cells that tables would decode in the same time
  };

  virtual ~ShareDecoder() = default;
  // Adds the blocks that it decodes.
  virtual Needs plan(BlockSelection& blocks, int threads) const = 0;
  // If `is_small`, each thread may take as much scratch as the plan named.
  virtual void run(const LoadedPart& loaded, bool is_small, Workers& workers,
                   const Progress& progress) const = 0;
};

// The part must outlive these.
std::unique_ptr<ShareDecoder> boxed_share(const OpenPart& part, const Selection& share,
                                          Marking marking);
// For a part with repeats or transparent cells.
std::unique_ptr<ShareDecoder> spread_share(const OpenPart& part, const Selection& share,
                                           Marking marking);

}  // namespace bpk
