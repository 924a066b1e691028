// Reads a selection from a coded part, a box at a time.
#include "decode/box_decoder.hpp"
#include "decode/runs.hpp"
#include "decode/share_decoder.hpp"

namespace bpk {
namespace {

class BoxedShare : public ShareDecoder {
 public:
  BoxedShare(const CodedPart& part, const Selection& share, Marking marking)
      : part_(part),
        data_(share.data),
        mask_(share.mask),
        size_(part.grid.size),
        marking_(marking) {
    for (size_t axis = 0; axis < share.sides.size(); ++axis)
      axes_[size_t(part.axes.roles[axis])].append(share.sides[axis], part.axes.part_shape[axis]);
    runs_ = plan_runs(axes_, reach(part));
    for (const auto& runs : runs_) boxes_ *= int64_t(runs.size());
  }

  Needs plan(BlockSelection& blocks, int threads) const override {
    const Index extra = reach(part_), shape = part_.axes.shape();
    Needs needs;
    for (int64_t number = 0; number < boxes_; ++number) {
      const auto [box, taken] = box_at(number);
      blocks.add(box);
      const int64_t copy = is_direct(box, taken) ? 0 : cell_count(box.shape()) * (size_ + 1);
      needs.scratch_bytes =
          std::max(needs.scratch_bytes, box_scratch_bytes(part_, box, threads) + copy);
      Index cost = box.shape();
      for (int axis = 0; axis < 4; ++axis)
        cost[axis] = std::min(cost[axis] + extra[axis] - 1, shape[axis]);
      needs.effort += cell_count(cost) * (part_.values.use ? kModelEffort : 1);
    }
    return needs;
  }

  void run(const LoadedPart& loaded, bool is_small, Workers& workers,
           const Progress& progress) const override {
    if (is_small && boxes_ > 1) {
      const auto job = [&](int64_t number) { read(loaded, number, workers, progress.standing()); };
      return workers.each(boxes_, job, progress);
    }
    const double count = double(boxes_);
    for (int64_t number = 0; number < boxes_; ++number)
      read(loaded, number, workers,
           progress.between(double(number) / count, double(number + 1) / count));
  }

 private:
  // A box of the part, and the selected cells that lie in it.
  std::pair<Box, Box> box_at(int64_t number) const {
    Box box, taken;
    for (int axis = 4; axis--;) {
      const int64_t count = int64_t(runs_[axis].size());
      const Run& run = runs_[axis][size_t(number % count)];
      number /= count;
      box.start[axis] = run.start, box.stop[axis] = run.stop;
      taken.start[axis] = run.first, taken.stop[axis] = run.first + run.count;
    }
    return {box, taken};
  }

  // Whether the box can be decoded straight into the output.
  bool is_direct(const Box& box, const Box& taken) const {
    const auto fits = [this](const MergedAxis& it) {
      return it.is_even() && it.inner().stride % size_ == 0;
    };
    return box.shape() == taken.shape() && reinterpret_cast<uintptr_t>(data_) % size_ == 0 &&
           std::all_of(axes_.begin(), axes_.end(), fits);
  }

  void read(const LoadedPart& loaded, int64_t number, Workers& workers,
            const Progress& progress) const {
    const std::pair<Box, Box> both = box_at(number);
    const Box &box = both.first, &taken = both.second;
    if (is_direct(box, taken)) {
      Cells<void> out{data_, {}, {}};
      Cells<uint8_t> mask{mask_, {}, {}};
      for (int axis = 0; axis < 4; ++axis) {
        out.stride[axis] = axes_[axis].inner().stride / size_;
        mask.stride[axis] = axes_[axis].inner().mask_stride;
      }
      return decode_box(loaded, box, out.window(taken, size_), mask.window(taken), marking_,
                        workers, progress);
    }
    const auto values = Array<void>::empty(box.shape(), size_);
    const auto mask = mask_ ? Array<uint8_t>::empty(box.shape()) : Array<uint8_t>();
    decode_box(loaded, box, values, mask, marking_, workers, progress);
    workers.each(split(taken), [&](const Box& piece) { gather(box, piece, values, mask); });
  }

  // Copies some of the selected cells from their decoded box.
  void gather(const Box& box, const Box& piece, Cells<const void> values,
              Cells<const uint8_t> mask) const {
    using Place = MergedAxis::Place;
    std::vector<std::pair<Place, int64_t>> stretches;
    axes_[kX].each_stretch(piece.start[kX], piece.stop[kX], [&](Place place, int64_t count) {
      stretches.push_back({place, count});
    });
    const Side& inner = axes_[kX].inner();
    each_row(piece.shape(), [&](int64_t b, int64_t z, int64_t y) {
      const Index row{b, z, y};
      Place first{-box.start[kX], 0, 0};
      for (int axis : {kBatch, kZ, kY}) {
        const Place place = axes_[axis].at(piece.start[axis] + row[axis]);
        first.index += (place.index - box.start[axis]) * values.stride[axis];
        first.offset += place.offset, first.mask_offset += place.mask_offset;
      }
      for (const auto& [place, count] : stretches) {
        const int64_t index = first.index + place.index;
        copy_strided(static_cast<const char*>(values.data) + index * size_, inner.step * size_,
                     data_ + (first.offset + place.offset), inner.stride, count, size_);
        if (mask)
          copy_strided(mask.data + index, inner.step,
                       mask_ + (first.mask_offset + place.mask_offset), inner.mask_stride, count,
                       1);
      }
    });
  }

  const CodedPart& part_;
  char* const data_;
  uint8_t* const mask_;
  const int size_;
  const Marking marking_;
  MergedAxes axes_;
  std::array<std::vector<Run>, 4> runs_;
  int64_t boxes_ = 1;
};

}  // namespace

std::unique_ptr<ShareDecoder> boxed_share(const OpenPart& part, const Selection& share,
                                          Marking marking) {
  return std::make_unique<BoxedShare>(*part.coded, share, marking);
}

}  // namespace bpk
