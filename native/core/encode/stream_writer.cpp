#include "encode/stream_writer.hpp"

#include <utility>

#include "encode/stored_overview.hpp"
#include "encode/tile_encoder.hpp"

namespace bpk {

StreamWriter::StreamWriter(WriteOptions options, std::optional<Input> whole,
                           std::vector<Device*> queues)
    : passes_(std::move(options)), whole_(std::move(whole)), queues_(std::move(queues)) {
  begin_pass();
}

bpk_write_request StreamWriter::step(const Input& part, Workers& workers,
                                     const Progress& progress) {
  lent_ = Bytes();
  if (wanted_) take({part}, workers, progress), wanted_.reset();
  while (waiting_.empty()) {
    if (!passes_.current()) {
      progress.report(1);
      return {BPK_WRITE_DONE, nullptr, nullptr, nullptr, 0, uint64_t(size())};
    }
    if (taken_ < parts_ && !whole_) {
      wanted_ = header().part_region(taken_);
      return {BPK_WRITE_WANTS_BOX, wanted_->start.data(), wanted_->shape.data(), nullptr, 0, 0};
    }
    advance(workers, progress);
  }
  Piece piece = std::move(waiting_.front());
  waiting_.pop_front();
  lent_ = std::move(piece.bytes);
  if (const auto& it = piece.resident)
    lent_.resize(size_t(it.size())), it.device->copy(Strided::of(it, 1), lent_.data(), false);
  return {BPK_WRITE_HAS_BYTES, nullptr,      nullptr,
          lent_.data(),        lent_.size(), uint64_t(piece.offset)};
}

std::deque<StreamWriter::Piece> StreamWriter::finish(Workers& workers, const Progress& progress) {
  while (passes_.current()) advance(workers, progress);
  progress.report(1);
  return std::move(waiting_);
}

void StreamWriter::begin_pass() {
  parts_ = header().parts(), taken_ = 0, directory_ = {}, result_ = {};
  if (passes_.current()->kind == Pass::kMeasure) {
    const int64_t slices = parts_ ? cell_count(passes_.slices()) : 1;
    return result_.extents.resize(addressable(capped_product(slices, header().components())));
  }
  if (passes_.current()->kind == Pass::kWrite) waiting_.clear();
  append(header().to_bytes());
  if (header().overview_axes) result_.overview_bytes = header().overview_field_bytes();
  directory_offset_ = result_.size;
  // Zeros hold its place, so that no piece lies beyond the end of a file.
  append(Bytes(addressable(header().directory_size())));
}

void StreamWriter::advance(Workers& workers, const Progress& progress) {
  if (taken_ == parts_) return end_pass();
  const int64_t each = header().components() * (1 + header().overlays);
  std::vector<Input> tiles;
  for (int64_t at = taken_; at < parts_ && tiles.size() < std::max<size_t>(queues_.size(), 1);
       at += each)
    tiles.push_back(whole_->window(header().part_region(at)));
  take(tiles, workers, progress);
}

// They follow one another.
void StreamWriter::take(const std::vector<Input>& tiles, Workers& workers,
                        const Progress& progress) {
  require(header().fill || !tiles[0].mask.data,
          "an array with a mask needs a fill value in its options");
  if (!taken_ && passes_.reconsider(tiles[0], workers)) return begin_pass();
  const int64_t each = header().components() * (1 + header().overlays);
  std::vector<Outcome> outcomes(tiles.size());
  workers.each(int64_t(tiles.size()), [&](int64_t number) {
    const size_t it = size_t(number);
    outcomes[it] = work_on(taken_ + number * each, tiles[it],
                           queues_.empty() ? nullptr : queues_[it], workers, progress);
  });
  // A lone tile that needs no overview spares the stream a second pass without them.
  if (std::vector<EncodedPart>& own = outcomes[0].overviews;
      parts_ == each && !own.empty() && !own[0].coded && passes_.current()->kind == Pass::kWrite)
    own.clear(), passes_.drop_overviews(), begin_pass();
  for (Outcome& outcome : outcomes) {
    int64_t number = std::exchange(taken_, taken_ + each);
    for (EncodedPart& part : outcome.parts) append(number++, std::move(part));
    for (EncodedPart& part : outcome.overviews) append_overview(std::move(part));
    for (const auto& [place, extent] : outcome.extents)
      result_.extents[place] = result_.extents[place].joined(extent);
  }
  stretch_of(taken_, 0, progress).report(0);
}

StreamWriter::Outcome StreamWriter::work_on(int64_t number, const Input& tile, Device* queue,
                                            Workers& workers, const Progress& progress) const {
  const Pass& pass = *passes_.current();
  // A range is found sooner than the host's cells would reach the device.
  const bool travels = pass.goal && place_for(queue, cell_count(tile.values.shape));
  const int64_t first = number;
  Outcome outcome;
  for (int component = 0; component < header().components(); ++component) {
    const Input cells =
        tile.component(component).moved_to(tile.values.device || travels ? queue : nullptr);
    const Progress stretch = stretch_of(number, 1 + header().overlays, progress);
    if (pass.kind == Pass::kMeasure)
      measure(number, cells, workers, outcome);
    else if (!pass.goal)
      outcome.parts.push_back(store_part(header(), number, cells, workers));
    else
      for (EncodedPart& part : encode_tile(passes_.options(), passes_.revises(), number, cells,
                                           *pass.goal, workers, stretch))
        outcome.parts.push_back(std::move(part));
    stretch.report(1), number += 1 + header().overlays;
  }
  if (header().overview_axes && pass.kind != Pass::kMeasure)
    outcome.overviews = encode_overviews(passes_.options(), first, tile, outcome.parts, workers,
                                         stretch_of(number, 0, progress));
  return outcome;
}

// Each slice that the tile has cells of.
void StreamWriter::measure(int64_t number, Input tile, Workers& workers, Outcome& outcome) const {
  const Shape slices = passes_.slices(), corner = header().part_region(number).start;
  Shape counts = tile.values.shape, extent = counts;
  for (size_t axis = 0; axis < counts.size(); ++axis)
    (slices[axis] > 1 ? extent : counts)[axis] = 1;
  tile = tile.moved_to(place_for(tile.values.device, cell_count(extent)));
  const AxisMap axes = choose_axis_map(extent);
  const size_t first = outcome.extents.size();
  outcome.extents.resize(first + size_t(cell_count(counts)));
  workers.each(cell_count(counts), [&](int64_t place) {
    const Region slice{unravel(place, counts), extent};
    int64_t at = 0;
    for (size_t axis = 0; axis < counts.size(); ++axis)
      if (slices[axis] > 1) at = at * slices[axis] + corner[axis] + slice.start[axis];
    outcome.extents[first + size_t(place)] = {
        size_t(at * header().components() + header().place_of(number).component),
        measure_part(passes_.options(), number, tile.window(slice), axes, workers)};
  });
}

Progress StreamWriter::stretch_of(int64_t number, int64_t parts, const Progress& progress) const {
  const Pass& pass = *passes_.current();
  return progress.between(pass.start, pass.stop)
      .between(double(number) / parts_, double(number + parts) / parts_);
}

void StreamWriter::append(int64_t number, EncodedPart part) {
  if (number) directory_.fixed(uint64_t(result_.size), 8);
  if (part.coded) {
    result_.modelled |= bool(part.coded->values.use);
    result_.version = std::max(result_.version, part.coded->least_version());
  }
  append(std::move(part.frame)), append(std::move(part.payload), std::move(part.resident));
}

void StreamWriter::append_overview(EncodedPart part) {
  directory_.fixed(uint64_t(result_.size), 8);
  result_.overview_bytes += 8 + part.size(), result_.has_overview |= bool(part.coded);
  append(std::move(part.frame)), append(std::move(part.payload));
}

void StreamWriter::append(Bytes bytes, Array<const uint8_t> resident) {
  const int64_t offset = result_.size;
  result_.size += int64_t(bytes.size()) + resident.size();
  if (passes_.current()->kind == Pass::kWrite && result_.size > offset)
    waiting_.push_back({offset, std::move(bytes), std::move(resident)});
}

void StreamWriter::end_pass() {
  if (passes_.current()->kind == Pass::kWrite) {
    if (header().all_parts() > 1)
      waiting_.push_back({directory_offset_, std::move(directory_.data)});
    if (Header newer = header(); result_.version > newer.least_version())
      newer.version = result_.version, waiting_.push_back({0, newer.to_bytes()});
  }
  passes_.finish(result_);
  if (passes_.current()) begin_pass();
}

}  // namespace bpk
