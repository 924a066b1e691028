// Decodes a region of a part into memory of its own, and marks the cells that means leave out.
#pragma once

#include "decode/averaging.hpp"
#include "decode/part_job.hpp"

namespace bpk {

// In C order. Marks are 0 for a cell to average, kMissingMark, kApartMark or kTransparentMark.
struct MarkedCells {
  Array<void> values;
  Array<uint8_t> marks;  // absent if all would be 0
  bool has_apart = false;

  // Replaces cells by those of an overlay, which has marks.
  void cover(const MarkedCells& overlay, int cell_bytes);
  // Makes missing here what is so there, and the other way round. Both have marks.
  void share_marks(MarkedCells& other);
  KnownCells known(const Region& region, const Shape& shifts, CellType type) const {
    return {
        region,     shifts,  type,     values.data, dense_strides(blocks_of(region, shifts).shape),
        marks.data, nullptr, has_apart};
  }
};

// Whether a stored overview is as it would be if its writer had known these values to be missing.
bool serves(const CodedPart& overview, const Values& missing);

class MarkedDecoder {
 public:
  // The `region` counts from the part's corner. The stream and the part must outlive this.
  MarkedDecoder(bpk_stream& stream, const OpenPart& part, Region region, const Values& missing,
                int threads, Budget budget);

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
  const bool is_overview_;
  const LeftOut left_out_;
  // Patches share a class, which stands at a value that other cells may have.
  const bool by_class_;
  const bool decodes_marks_;
  std::unique_ptr<PartJob> plan_;
};

}  // namespace bpk
