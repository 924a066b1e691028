// Decodes a region of a part into memory of its own, and marks the cells that are missing.
#pragma once

#include "decode/averaging.hpp"
#include "decode/part_job.hpp"

namespace bpk {

// In C order. Marks are 0 for a real cell, 1 for a missing one, or kTransparentMark.
struct MarkedCells {
  Array<void> values;
  Array<uint8_t> marks;  // absent if all would be 0

  // Replaces cells by those of an overlay, which has marks.
  void cover(const MarkedCells& overlay, int cell_bytes);
  // Makes missing here what is so there, and the other way round. Both have marks.
  void share_marks(MarkedCells& other);
  KnownCells known(const Region& region, const Shape& shifts, CellType type) const {
    return {region,    shifts, type, values.data, dense_strides(blocks_of(region, shifts).shape),
            marks.data};
  }
};

class MarkedDecoder {
 public:
  // The `region` counts from the part's corner. The stream and the part must outlive this.
  MarkedDecoder(bpk_stream& stream, const OpenPart& part, Region region, int threads,
                Budget budget);

  // The needs of decoding, beside `bytes()` for the result.
  const PartJob& plan() const { return *plan_; }
  int64_t bytes() const { return cell_count(region_.shape) * (type_.size + 1); }
  CellType type() const { return type_; }
  MarkedCells run(const LoadedPayload& payload, bool is_small, Workers& workers,
                  const Progress& progress) const;

 private:
  std::unique_ptr<PartJob> job_into(void* values, uint8_t* marks) const;

  bpk_stream& stream_;
  const OpenPart& part_;
  const Region region_;
  const CellType type_;
  const int threads_;
  const Budget budget_;
  const bool decodes_marks_;
  std::unique_ptr<PartJob> plan_;
};

}  // namespace bpk
