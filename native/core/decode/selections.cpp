#include "decode/selections.hpp"

namespace bpk {
namespace {

// One row of a batch, with an axis for each of the stream's.
class BatchRow {
 public:
  BatchRow(const Header& header, const bpk_array& batch)
      : batch_(batch), shape_(header.shape.size()), strides_(shape_), mask_strides_(shape_) {
    const auto strides_of = [&](const int64_t* given, int64_t size) {
      Shape found(size_t(batch.rank));
      for (size_t axis = found.size(); axis--; size = capped_product(size, batch.shape[axis]))
        found[axis] = given ? given[axis] : size;
      int64_t span;
      require(!__builtin_mul_overflow(found[0], batch.shape[0], &span) && span < PTRDIFF_MAX &&
                  span > -PTRDIFF_MAX,
              "the output spans more memory than there can be");
      return found;
    };
    given_ = strides_of(batch.strides, item_size(header.dtype));
    given_mask_ = strides_of(batch.mask ? batch.mask_strides : nullptr, 1);
  }

  bpk_array at(int64_t row, const bpk_slice* slices) {
    int next = 1;
    const auto skip_ones = [&] {
      while (next < batch_.rank && batch_.shape[next] == 1) ++next;
      return next < batch_.rank;
    };
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if ((shape_[axis] = slices[axis].count) == 1) continue;
      require(skip_ones() && batch_.shape[next] == shape_[axis], kOtherShape);
      strides_[axis] = given_[size_t(next)], mask_strides_[axis] = given_mask_[size_t(next)];
      ++next;
    }
    require(!skip_ones(), kOtherShape);
    bpk_array out = batch_;
    out.rank = int(shape_.size()), out.shape = shape_.data();
    out.strides = strides_.data(), out.mask_strides = mask_strides_.data();
    if (out.data) out.data = static_cast<char*>(out.data) + row * given_[0];
    if (out.mask) out.mask += row * given_mask_[0];
    return out;
  }

 private:
  static constexpr const char* kOtherShape = "a batch's rows must have the shape of their regions";

  const bpk_array& batch_;
  Shape shape_, strides_, mask_strides_, given_, given_mask_;
};

int64_t rows_of(const bpk_array& batch) {
  require(batch.size == sizeof batch, "bpk_array.size is not its size");
  require(batch.rank > 0 && batch.shape, "a batch needs a first axis, for its rows");
  require(std::all_of(batch.shape, batch.shape + batch.rank, [](int64_t it) { return it >= 0; }),
          "a batch has a negative length");
  return batch.shape[0];
}

}  // namespace

Selections Selections::of(const Header& header, const bpk_slice* slices, const bpk_array* batches,
                          size_t batch_count, Budget budget) {
  require(batches || !batch_count, "the batches are NULL");
  Selections all(header.shape.size());
  int64_t count = 0;
  for (size_t number = 0; number < batch_count; ++number)
    count = capped_sum(count, rows_of(batches[number]));
  require(slices || !count || !all.rank_, "the slices are NULL");
  budget.hold_part_to(all.bytes_for(count));
  all.reserve(addressable(count));
  Selection selection;
  for (size_t number = 0; number < batch_count; ++number) {
    BatchRow rows(header, batches[number]);
    for (int64_t row = 0; row < batches[number].shape[0]; ++row, slices += all.rank_)
      if (selection.assign(header, slices, rows.at(row, slices))) all.add(selection);
  }
  return all;
}

void Selections::get(size_t number, Selection& selection) const {
  selection.sides.assign(sides(number), sides(number) + rank_);
  selection.data = targets_[number].data, selection.mask = targets_[number].mask;
}

void Selections::add(const Selection& selection) {
  for (const Side& side : selection.sides) sides_.push_back(side);
  targets_.push_back({selection.data, selection.mask});
}

void Selections::cut(size_t number, size_t axis, int64_t at) {
  Selection rest;
  get(number, rest);
  Side &before = sides_[number * rank_ + axis], &after = rest.sides[axis];
  before.count = ceil_div(at - before.start, before.step);
  after.start += before.count * after.step, after.count -= before.count;
  rest.data += before.count * after.stride;
  if (rest.mask) rest.mask += before.count * after.mask_stride;
  add(rest);
}

}  // namespace bpk
