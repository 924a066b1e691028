// Reads a part whose coded cells do not go straight to the output: repeated ones go to several
// places, and transparent ones to none.
#include "decode/box_decoder.hpp"
#include "decode/share_decoder.hpp"

namespace bpk {
namespace {

class SpreadShare : public ShareDecoder {
 public:
  SpreadShare(const OpenPart& part, const Selection& share, Marking marking)
      : part_(part),
        share_(share),
        marking_(marking),
        size_(part.coded->grid.size),
        has_marks_(part.coded->transparent() || share.mask),
        repeats_(share.sides.size()),
        coded_(share.sides) {
    int64_t cells = 1;
    for (size_t axis = coded_.size(); axis--; cells *= coded_[axis].count) {
      const Repeats& all = part.coded->repeats;
      if (!all.empty() && !all[axis].is_none(part.shape[axis]))
        repeats_[axis] = &all[axis], coded_[axis] = sources_of(share.sides[axis], all[axis]);
      coded_[axis].stride = cells * size_, coded_[axis].mask_stride = has_marks_ ? cells : 0;
      selected_ *= share.sides[axis].count;
    }
    coded_cells_ = cells;
  }

  Needs plan(BlockSelection& blocks, int threads) const override {
    // The memory is taken only once the budget has allowed it.
    alignas(8) static uint8_t anywhere;
    const Needs inner =
        decoding_into(&anywhere, has_marks_ ? &anywhere : nullptr)->plan(blocks, threads);
    return {inner.scratch_bytes + coded_cells_ * (size_ + has_marks_),
            inner.effort + selected_ / 4};
  }

  void run(const LoadedPart& loaded, bool is_small, Workers& workers,
           const Progress& progress) const override {
    const auto values = Array<char>::empty({1, 1, 1, coded_cells_ * size_});
    const auto marks =
        has_marks_ ? Array<uint8_t>::empty({1, 1, 1, coded_cells_}) : Array<uint8_t>();
    decoding_into(values.data, marks.data)
        ->run(loaded, is_small, workers, progress.between(0, 0.8));
    const auto spread = size_ == 1   ? &SpreadShare::spread<uint8_t>
                        : size_ == 2 ? &SpreadShare::spread<uint16_t>
                        : size_ == 4 ? &SpreadShare::spread<uint32_t>
                                     : &SpreadShare::spread<uint64_t>;
    const auto job = [&](int64_t task) {
      (this->*spread)(task * kTaskCells, std::min((task + 1) * kTaskCells, selected_), values.data,
                      marks.data);
    };
    workers.each(ceil_div(selected_, kTaskCells), job, progress.between(0.8, 1));
  }

 private:
  // From the first to the last coded slice that a side needs.
  static Side sources_of(const Side& side, const Repeat& repeat) {
    int64_t first = repeat.distinct, last = 0;
    for (int64_t taken = 0; taken < side.count && last - first + 1 < repeat.distinct; ++taken) {
      const int64_t source = repeat.source_of(side.start + taken * side.step);
      first = std::min(first, source), last = std::max(last, source);
    }
    return {first, 1, last - first + 1, 0, 0};
  }

  std::unique_ptr<ShareDecoder> decoding_into(void* values, uint8_t* marks) const {
    return boxed_share(part_, {coded_, static_cast<char*>(values), marks}, marking_);
  }

  // Where a selected index lies among the decoded ones.
  int64_t decoded_at(size_t axis, int64_t taken) const {
    if (!repeats_[axis]) return taken;
    const Side& side = share_.sides[axis];
    return repeats_[axis]->source_of(side.start + taken * side.step) - coded_[axis].start;
  }

  // Writes the selected cells from number `first` to `end`, in C order.
  template <class Word>
  void spread(int64_t first, int64_t end, const char* values, const uint8_t* marks) const {
    const size_t rank = coded_.size();
    const Side inner = rank ? share_.sides.back() : Side{0, 1, 1, 0, 0};
    std::vector<int32_t> columns;
    for (int64_t listed_from = -1, count; first < end; first += count) {
      const int64_t column = first % inner.count;
      count = std::min(inner.count - column, end - first);
      if (column != listed_from || count > int64_t(columns.size())) {
        columns.resize(size_t(count)), listed_from = column;
        for (int64_t x = 0; rank && x < count; ++x)
          columns[size_t(x)] = int32_t(decoded_at(rank - 1, column + x));
      }
      int64_t source = 0, offset = column * inner.stride, mask_offset = column * inner.mask_stride;
      for (int64_t axis = int64_t(rank) - 2, row = first / inner.count; axis >= 0; --axis) {
        const Side& side = share_.sides[size_t(axis)];
        const int64_t taken = row % side.count;
        row /= side.count;
        source += decoded_at(size_t(axis), taken) * (coded_[size_t(axis)].stride / size_);
        offset += taken * side.stride, mask_offset += taken * side.mask_stride;
      }
      const Word* from = reinterpret_cast<const Word*>(values) + source;
      char* const to = share_.data + offset;
      uint8_t* const mask = share_.mask ? share_.mask + mask_offset : nullptr;
      const int32_t* const places = columns.data();
      if (rank && !repeats_.back() && !marks && inner.stride == sizeof(Word)) {
        std::memcpy(to, from + column, size_t(count) * sizeof(Word));
        continue;
      }
      for (int64_t x = 0; x < count; ++x) {
        const uint8_t mark = marks ? marks[source + places[x]] : 0;
        if (mark == kTransparentMark) continue;
        std::memcpy(to + x * inner.stride, from + places[x], sizeof(Word));
        if (mask) mask[x * inner.mask_stride] = mark;
      }
    }
  }

  const OpenPart& part_;
  const Selection share_;
  const Marking marking_;
  const int size_;
  const bool has_marks_;
  std::vector<const Repeat*> repeats_;  // null along an axis that has none
  std::vector<Side> coded_;             // what is decoded, into dense memory
  int64_t coded_cells_ = 0, selected_ = 1;
};

}  // namespace

std::unique_ptr<ShareDecoder> spread_share(const OpenPart& part, const Selection& share,
                                           Marking marking) {
  return std::make_unique<SpreadShare>(part, share, marking);
}

}  // namespace bpk
