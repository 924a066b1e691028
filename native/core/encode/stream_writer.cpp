#include "encode/stream_writer.hpp"

#include "encode/tile_encoder.hpp"

namespace bpk {

StreamWriter::StreamWriter(WriteOptions options, std::optional<Input> whole)
    : passes_(std::move(options)), whole_(std::move(whole)) {
  begin_pass();
}

bpk_write_request StreamWriter::step(const Input& part, Workers& workers,
                                     const Progress& progress) {
  lent_ = Bytes();
  if (wanted_) take(part, workers, progress), wanted_.reset();
  while (waiting_.empty()) {
    if (!passes_.current()) {
      progress.report(1);
      return {BPK_WRITE_DONE, nullptr, nullptr, nullptr, 0, uint64_t(passes_.written_size())};
    }
    if (taken_ == parts_) {
      end_pass();
    } else if (whole_) {
      take(whole_->window(header().part_region(taken_)), workers, progress);
    } else {
      wanted_ = header().part_region(taken_);
      return {BPK_WRITE_WANTS_BOX, wanted_->start.data(), wanted_->shape.data(), nullptr, 0, 0};
    }
  }
  const auto offset = uint64_t(waiting_.front().offset);
  lent_ = std::move(waiting_.front().bytes);
  waiting_.pop_front();
  return {BPK_WRITE_HAS_BYTES, nullptr, nullptr, lent_.data(), lent_.size(), offset};
}

void StreamWriter::begin_pass() {
  parts_ = header().parts(), taken_ = 0, directory_ = {}, result_ = {};
  if (passes_.current()->kind == Pass::kMeasure) {
    const int64_t slices = parts_ ? cell_count(passes_.slices()) : 1;
    return result_.extents.resize(addressable(capped_product(slices, header().components())));
  }
  append(header().to_bytes());
  directory_offset_ = result_.size;
  // Zeros hold its place, so that no piece lies beyond the end of a file.
  append(Bytes(addressable(header().directory_size())));
}

void StreamWriter::take(const Input& tile, Workers& workers, const Progress& progress) {
  require(header().fill || !tile.mask.data,
          "an array with a mask needs a fill value in its options");
  if (!taken_ && passes_.reconsider(tile, workers)) return begin_pass();
  const Pass& pass = *passes_.current();
  for (int component = 0; component < header().components(); ++component) {
    const int64_t number = taken_;
    taken_ += 1 + header().overlays;
    const Input cells = tile.component(component);
    const Progress stretch = progress.between(pass.start, pass.stop)
                                 .between(double(number) / parts_, double(taken_) / parts_);
    if (pass.kind == Pass::kMeasure) {
      measure(number, cells, workers);
    } else if (pass.goal) {
      int64_t next = number;
      for (EncodedPart& part : encode_tile(passes_.options(), passes_.revises(), number, cells,
                                           *pass.goal, workers, stretch))
        append(next++, std::move(part));
    } else {
      append(number, store_part(header(), number, cells, workers));
    }
    stretch.report(1);
  }
}

// Adds to the extent of each slice that the tile has cells of.
void StreamWriter::measure(int64_t number, const Input& tile, Workers& workers) {
  const Shape slices = passes_.slices(), corner = header().part_region(number).start;
  Shape counts = tile.values.shape, extent = counts;
  for (size_t axis = 0; axis < counts.size(); ++axis)
    (slices[axis] > 1 ? extent : counts)[axis] = 1;
  const AxisMap axes = choose_axis_map(extent);
  workers.each(cell_count(counts), [&](int64_t place) {
    const Region slice{unravel(place, counts), extent};
    int64_t at = 0;
    for (size_t axis = 0; axis < counts.size(); ++axis)
      if (slices[axis] > 1) at = at * slices[axis] + corner[axis] + slice.start[axis];
    Extent& found =
        result_.extents[size_t(at * header().components() + header().place_of(number).component)];
    found =
        found.joined(measure_part(passes_.options(), number, tile.window(slice), axes, workers));
  });
}

void StreamWriter::append(int64_t number, EncodedPart part) {
  if (number) directory_.fixed(uint64_t(result_.size), 8);
  if (part.coded) {
    result_.modelled |= bool(part.coded->values.use);
    result_.version = std::max(result_.version, part.coded->least_version());
  }
  append(std::move(part.frame)), append(std::move(part.payload));
}

void StreamWriter::append(Bytes bytes) {
  const int64_t offset = result_.size;
  result_.size += int64_t(bytes.size());
  if (passes_.current()->kind == Pass::kWrite && !bytes.empty())
    waiting_.push_back({offset, std::move(bytes)});
}

void StreamWriter::end_pass() {
  if (passes_.current()->kind == Pass::kWrite) {
    if (parts_ > 1) waiting_.push_back({directory_offset_, std::move(directory_.data)});
    if (Header newer = header(); result_.version > newer.least_version())
      newer.version = result_.version, waiting_.push_back({0, newer.to_bytes()});
  }
  passes_.finish(result_);
  if (passes_.current()) begin_pass();
}

}  // namespace bpk
