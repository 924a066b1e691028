#include "encode/stream_writer.hpp"

#include "encode/part_encoder.hpp"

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
  if (passes_.current()->kind == Pass::kMeasure) return;
  append(header().to_bytes());
  directory_offset_ = result_.size;
  // Zeros hold its place, so that no piece lies beyond the end of a file.
  append(Bytes(addressable(header().directory_size())));
}

void StreamWriter::take(const Input& part, Workers& workers, const Progress& progress) {
  const Pass& pass = *passes_.current();
  const WriteOptions& options = passes_.options();
  require(header().fill || !part.mask.data,
          "an array with a mask needs a fill value in its options");
  const int64_t number = taken_++;
  const Progress stretch = progress.between(pass.start, pass.stop)
                               .between(double(number) / parts_, double(taken_) / parts_);
  if (pass.kind == Pass::kMeasure) {
    const AxisMap axes = choose_axis_map(part.values.shape);
    result_.extent = result_.extent.joined(measure_part(options, part, axes, workers));
  } else {
    EncodedPart encoded = pass.goal
                              ? encode_part(options, number, part, *pass.goal, workers, stretch)
                              : store_part(header(), number, part, workers);
    if (number) directory_.fixed(uint64_t(result_.size), 8);
    result_.modelled |= encoded.modelled;
    append(std::move(encoded.frame)), append(std::move(encoded.payload));
  }
  stretch.report(1);
}

void StreamWriter::append(Bytes bytes) {
  const int64_t offset = result_.size;
  result_.size += int64_t(bytes.size());
  if (passes_.current()->kind == Pass::kWrite && !bytes.empty())
    waiting_.push_back({offset, std::move(bytes)});
}

void StreamWriter::end_pass() {
  if (passes_.current()->kind == Pass::kWrite && parts_ > 1)
    waiting_.push_back({directory_offset_, std::move(directory_.data)});
  passes_.finish(result_);
  if (passes_.current()) begin_pass();
}

}  // namespace bpk
