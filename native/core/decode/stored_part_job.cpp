// Reads selections from a part that did not compress. Each of its blocks is a group of its own.
#include "decode/part_job.hpp"

namespace bpk {
namespace {

class StoredPartJob : public PartJob {
 public:
  StoredPartJob(const Header& header, const OpenPart& part, Selections shares)
      : shape_(part.shape),
        shares_(std::move(shares)),
        size_(header.type().size),
        cell_bytes_(stored_cell_bytes(header)) {
    Flags groups(part.payload.checksums.size());
    for (size_t number = 0; number < shares_.size(); ++number) {
      const MergedAxis cells = cells_of(number);
      each_stretch(cells, 0, cells.count(), [&](MergedAxis::Place place, int64_t) {
        groups[size_t(place.index / kStoredBlockCells)] = 1;
      });
    }
    extract = Extract(part.payload, groups);
    effort = extract.size / 16;
  }

  void run(const LoadedPayload& payload, bool, Workers& workers,
           const Progress& progress) const override {
    const int64_t count = int64_t(shares_.size());
    const int64_t tasks = std::min<int64_t>(count, 16 * workers.count());
    const auto job = [&](int64_t task) {
      for (int64_t number = count * task / tasks; number < count * (task + 1) / tasks; ++number)
        read(payload, size_t(number), workers, count > 1 ? Progress() : progress);
    };
    workers.each(tasks, job, progress);
  }

 private:
  MergedAxis cells_of(size_t number) const {
    MergedAxis cells;
    for (size_t axis = 0; axis < shape_.size(); ++axis)
      cells.append(shares_.sides(number)[axis], shape_[axis]);
    return cells;
  }

  void read(const LoadedPayload& payload, size_t number, Workers& workers,
            const Progress& progress) const {
    const MergedAxis cells = cells_of(number);
    const Selections::Target& to = shares_.target(number);
    const Side& inner = cells.inner();
    const int64_t step = inner.step * cell_bytes_;
    const auto copy = [&](MergedAxis::Place place, int64_t count) {
      const int64_t size = (count - 1) * step + cell_bytes_;
      const uint8_t* from =
          payload.bytes.slice(payload.place_of(place.index * cell_bytes_), size).data;
      copy_strided(from, step, to.data + place.offset, inner.stride, count, size_);
      for (int64_t i = 0; to.mask && i < count; ++i)
        to.mask[place.mask_offset + i * inner.mask_stride] =
            cell_bytes_ > size_ && from[i * step + size_];
    };
    const auto job = [&](int64_t task) {
      each_stretch(cells, task * kTaskCells, std::min((task + 1) * kTaskCells, cells.count()),
                   copy);
    };
    workers.each(ceil_div(cells.count(), kTaskCells), job, progress);
  }

  // As MergedAxis's, and each within one block.
  template <class Visit>
  static void each_stretch(const MergedAxis& cells, int64_t first, int64_t end, Visit visit) {
    const Side& inner = cells.inner();
    cells.each_stretch(first, end, [&](MergedAxis::Place place, int64_t left) {
      while (left) {
        const int64_t room = kStoredBlockCells - place.index % kStoredBlockCells;
        const int64_t count = (left - 1) * inner.step < room ? left : ceil_div(room, inner.step);
        visit(place, count);
        place.index += count * inner.step, place.offset += count * inner.stride;
        place.mask_offset += count * inner.mask_stride, left -= count;
      }
    });
  }

  const Shape& shape_;
  const Selections shares_;
  const int size_, cell_bytes_;
};

}  // namespace

std::unique_ptr<PartJob> stored_part_job(const bpk_stream& stream, const OpenPart& part,
                                         Selections shares) {
  return std::make_unique<StoredPartJob>(stream.header, part, std::move(shares));
}

}  // namespace bpk
