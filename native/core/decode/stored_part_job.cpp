// Reads a selection from a part that did not compress. Each of its blocks is a group of its own.
#include "decode/part_job.hpp"

namespace bpk {
namespace {

class StoredPartJob : public PartJob {
 public:
  StoredPartJob(const Header& header, const OpenPart& part, const Selection& share)
      : data_(share.data),
        mask_(share.mask),
        size_(header.type().size),
        cell_bytes_(stored_cell_bytes(header)) {
    for (size_t axis = 0; axis < share.sides.size(); ++axis)
      cells_.append(share.sides[axis], part.shape[axis]);
    Flags groups(part.payload.checksums.size());
    each_stretch(0, cells_.count(), [&](MergedAxis::Place place, int64_t) {
      groups[size_t(place.index / kStoredBlockCells)] = 1;
    });
    extract = Extract(part.payload, groups);
    effort = extract.size / 16;
  }

  void run(const LoadedPayload& payload, bool, Workers& workers,
           const Progress& progress) const override {
    const Side& inner = cells_.inner();
    const int64_t step = inner.step * cell_bytes_;
    const auto copy = [&](MergedAxis::Place place, int64_t count) {
      const int64_t size = (count - 1) * step + cell_bytes_;
      const uint8_t* from =
          payload.bytes.slice(payload.place_of(place.index * cell_bytes_), size).data;
      copy_strided(from, step, data_ + place.offset, inner.stride, count, size_);
      for (int64_t i = 0; mask_ && i < count; ++i)
        mask_[place.mask_offset + i * inner.mask_stride] =
            cell_bytes_ > size_ && from[i * step + size_];
    };
    const auto job = [&](int64_t task) {
      each_stretch(task * kTaskCells, std::min((task + 1) * kTaskCells, cells_.count()), copy);
    };
    workers.each(ceil_div(cells_.count(), kTaskCells), job, progress);
  }

 private:
  // As MergedAxis's, and each within one block.
  template <class Visit>
  void each_stretch(int64_t first, int64_t end, Visit visit) const {
    const Side& inner = cells_.inner();
    cells_.each_stretch(first, end, [&](MergedAxis::Place place, int64_t left) {
      while (left) {
        const int64_t room = kStoredBlockCells - place.index % kStoredBlockCells;
        const int64_t count = (left - 1) * inner.step < room ? left : ceil_div(room, inner.step);
        visit(place, count);
        place.index += count * inner.step, place.offset += count * inner.stride;
        place.mask_offset += count * inner.mask_stride, left -= count;
      }
    });
  }

  char* const data_;
  uint8_t* const mask_;
  const int size_, cell_bytes_;
  MergedAxis cells_;
};

}  // namespace

std::unique_ptr<PartJob> stored_part_job(const bpk_stream& stream, const OpenPart& part,
                                         const Selection& share) {
  return std::make_unique<StoredPartJob>(stream.header, part, share);
}

}  // namespace bpk
