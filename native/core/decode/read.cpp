#include "decode/read.hpp"

#include <cstring>

using namespace bpk;

namespace {

constexpr int64_t kBatchParts = 1024;
constexpr int64_t kProbeBytes = 512;  // most descriptors fit, which spares them a round
constexpr int64_t kRoundBytes = 32 << 20;
constexpr int64_t kSharedScratchBytes = 128
                                        << 20;  // for all threads that work on parts of their own
// Less work than this, in cells or in bytes of descriptors, is done before a thread has started.
constexpr int64_t kMinSharedEffort = 1 << 16, kMinSharedFrameBytes = 1 << 13;

}  // namespace

const std::vector<bpk_range>& bpk_read::step(ByteSpan fetched, Budget budget, Workers& workers,
                                             const Progress& progress) {
  Stage stage = stage_;
  require(stage != Stage::kFailed, "the read has failed already");
  stage_ = Stage::kFailed;
  uint64_t asked = 0;
  for (const bpk_range& range : wanted_) asked += range.size;
  require(uint64_t(fetched.size) <= asked, "more bytes were passed than were asked for");
  wanted_.clear(), fetched_ = fetched, budget_ = budget;
  while (wanted_.empty() && (stage != Stage::kBatch || has_parts_left()))
    stage = advance(stage, workers, progress.between(sweep_start_, sweep_stop_));
  if (wanted_.empty()) progress.report(1);
  stage_ = stage;
  return wanted_;
}

bool bpk_read::has_parts_left() {
  if (first_ == parts_) first_ = 0, parts_ = next_sweep();
  return first_ < parts_;
}

bpk_read::Stage bpk_read::advance(Stage stage, Workers& workers, const Progress& progress) {
  switch (stage) {
    case Stage::kBatch:
      return begin_batch(), Stage::kDirectory;
    case Stage::kDirectory:
      return take_directory(), Stage::kProbes;
    case Stage::kProbes:
      return take_probes(), Stage::kGroup;
    case Stage::kGroup:
      return begin_group(), Stage::kFrames;
    case Stage::kFrames:
      return take_frames(workers, progress.between(fraction(done_), 1).standing()), Stage::kRound;
    case Stage::kRound:
      return begin_round(), Stage::kBlocks;
    default:
      take_blocks(workers, progress);
      if (done_ < batch_.size()) return done_ < group_end_ ? Stage::kRound : Stage::kGroup;
      first_ += int64_t(batch_.size());
      return Stage::kBatch;
  }
}

void bpk_read::begin_batch() {
  batch_.clear(), listed_.clear();
  batch_.resize(size_t(std::min(kBatchParts, parts_ - first_)));
  done_ = round_end_ = group_end_ = 0;
  int64_t place = first_;
  for (Entry& entry : batch_) {
    entry.number = part_number(place++);
    if ((entry.part = stream_.cache.find(entry.number))) continue;
    const int64_t position = stream_.header.position_of(entry.number);
    for (int64_t it : {position, position + 1})
      if (it && it < stream_.all_parts) listed_.push_back(it);
  }
  std::sort(listed_.begin(), listed_.end());
  listed_.erase(std::unique(listed_.begin(), listed_.end()), listed_.end());
  for (int64_t position : listed_)
    if (const int64_t at = stream_.header_end + 8 * (position - 1); !stream_.in_head(at, 8))
      want(at, 8);
}

// A part's own checksum and size vouch for what the directory says.
void bpk_read::take_directory() {
  std::vector<uint64_t> starts(listed_.size());
  for (size_t i = 0; i < listed_.size(); ++i) {
    const int64_t at = stream_.header_end + 8 * (listed_[i] - 1);
    const bool in_head = stream_.in_head(at, 8);
    std::memcpy(&starts[i], (in_head ? stream_.head.slice(at, 8) : take(8)).data, 8);
    stream_.bytes_used += 8 * in_head;
  }
  const auto start_of = [&](int64_t position) {
    if (!position) return uint64_t(stream_.parts_start());
    if (position == stream_.all_parts) return uint64_t(stream_.total);
    return starts[size_t(std::lower_bound(listed_.begin(), listed_.end(), position) -
                         listed_.begin())];
  };
  for (Entry& entry : batch_) {
    if (entry.part) continue;
    const int64_t position = stream_.header.position_of(entry.number);
    const uint64_t start = start_of(position), stop = start_of(position + 1);
    expect(start_of(0) <= start && start <= stop && stop <= uint64_t(stream_.total),
           "the stream is damaged or cut short");
    entry.start = int64_t(start), entry.stop = int64_t(stop);
    if (needs_probe(entry)) want(entry.start, std::min(kProbeBytes, entry.stop - entry.start));
  }
}

void bpk_read::take_probes() {
  for (Entry& entry : batch_) {
    if (entry.part) continue;
    if (needs_probe(entry)) {
      const int64_t size = std::min(kProbeBytes, entry.stop - entry.start);
      entry.copy = take(entry.stop == kNoEnd ? std::min(size, fetched_.size) : size).copy();
    }
    entry.frame_size = frame_layout(frame_so_far(entry)).size;
    expect(entry.frame_size <= entry.stop - entry.start, "the descriptor is damaged or cut short");
    budget_.hold_part_to(2 * entry.frame_size);
  }
}

void bpk_read::begin_group() {
  for (int64_t memory = 0; group_end_ < batch_.size(); ++group_end_) {
    const Entry& entry = batch_[group_end_];
    memory += entry.part ? Allowance::kFixedBytes : Allowance::most_for(entry.frame_size);
    if (memory > budget_.share() && group_end_ > done_) break;
    if (const int64_t had = entry.part ? 0 : frame_so_far(entry).size; had < entry.frame_size)
      want(entry.start + had, entry.frame_size - had);
  }
}

void bpk_read::take_frames(Workers& workers, const Progress& progress) {
  int64_t bytes = 0;
  for (size_t i = done_; i < group_end_; ++i) {
    Entry& entry = batch_[i];
    bytes += entry.frame_size;
    if (entry.part) continue;
    const ByteSpan had = frame_so_far(entry);
    if (entry.copy.empty()) stream_.bytes_used += uint64_t(std::min(had.size, entry.frame_size));
    if (had.size >= entry.frame_size) continue;
    const ByteSpan rest = take(entry.frame_size - had.size);
    if (entry.copy.empty()) entry.copy = had.copy();
    entry.copy.insert(entry.copy.end(), rest.data, rest.data + rest.size);
  }
  const auto plan = [&](int64_t number) {
    const size_t i = done_ + size_t(number);
    Entry& entry = batch_[i];
    if (!entry.part) parse(entry);
    if (!(entry.job = job(first_ + int64_t(i), *entry.part, workers.count()))) return;
    const int64_t fetched = is_in_head(entry) ? 0 : entry.job->extract.size;
    budget_.hold_part_to(entry.part->memory + fetched + entry.job->scratch_bytes);
  };
  Workers alone;
  (bytes < kMinSharedFrameBytes ? alone : workers)
      .each(int64_t(group_end_ - done_), plan, progress);
}

void bpk_read::parse(Entry& entry) {
  const ByteSpan frame = frame_so_far(entry).slice(0, entry.frame_size);
  entry.part = std::make_shared<const OpenPart>(frame, entry.start, stream_.header, entry.number,
                                                Allowance(budget_, frame.size));
  entry.copy = Bytes();
  const int64_t size = entry.part->payload.size(), room = entry.stop - entry.part->payload_start;
  expect(size <= room, "the stream is cut short");
  expect(size == room || entry.stop == kNoEnd, "the stream has bytes past the end of a part");
  ++stream_.parts_parsed;
  stream_.cache.add(entry.part, budget_);
}

void bpk_read::begin_round() {
  for (int64_t bytes = 0; round_end_ < group_end_; ++round_end_) {
    const Entry& entry = batch_[round_end_];
    if (!entry.job || is_in_head(entry)) continue;
    const Extract& extract = entry.job->extract;
    if (bytes && bytes + extract.size > std::min(kRoundBytes, budget_.share())) break;
    bytes += extract.size;
    for (const auto& it : extract.stretches) want(entry.part->payload_start + it.start, it.size);
  }
}

void bpk_read::take_blocks(Workers& workers, const Progress& progress) {
  for (size_t i = done_; i < round_end_; ++i) {
    Entry& entry = batch_[i];
    if (!entry.job) continue;
    const bool in_head = is_in_head(entry);
    entry.payload = in_head
                        ? stream_.head.slice(entry.part->payload_start, entry.part->payload.size())
                        : take(entry.job->extract.size);
    if (in_head) stream_.bytes_used += uint64_t(entry.job->extract.size);
  }
  last_part = batch_[round_end_ - 1].part;
  // Threads take whole parts while those are small, and share each large one.
  const int64_t small = std::min(kSharedScratchBytes, budget_.share()) / workers.count();
  const auto is_small = [&](size_t i) {
    return !batch_[i].job || batch_[i].job->scratch_bytes <= small;
  };
  const auto effort = [&](size_t i) { return batch_[i].job ? batch_[i].job->effort : 0; };
  const auto kept = [&](size_t i) { return batch_[i].job ? batch_[i].job->kept_bytes : 0; };
  Workers alone;
  const auto run = [&](size_t i, const Progress& stretch) {
    Entry& entry = batch_[i];
    if (entry.job) {
      Workers& team = effort(i) < kMinSharedEffort ? alone : workers;
      const LoadedPayload payload{entry.job->extract, entry.payload, is_in_head(entry)};
      payload.verify(entry.part->payload, team);
      entry.job->run(payload, is_small(i), team, stretch);
    }
    if (!kept(i)) entry = {};  // so that the next part's tables can take the same memory
  };
  for (size_t end; done_ < round_end_; done_ = end) {
    int64_t total = effort(done_), held = kept(done_);
    // An overlay waits for what it lies on.
    const auto may_join = [&](size_t i) {
      return is_small(i) && held + kept(i) <= small * workers.count() &&
             !(batch_[i].job && stream_.header.place_of(batch_[i].number).overlay);
    };
    for (end = done_ + 1; end < round_end_ && is_small(done_) && may_join(end); ++end)
      total += effort(end), held += kept(end);
    const Progress stretch = progress.between(fraction(done_), fraction(end));
    const int64_t count = int64_t(end - done_);
    const Progress each = count > 1 ? stretch.standing() : stretch;
    (total < kMinSharedEffort ? alone : workers)
        .each(count, [&](int64_t number) { run(done_ + size_t(number), each); }, stretch);
    for (size_t i = done_; i < end; batch_[i++] = {})
      finish(first_ + int64_t(i), batch_[i].job.get(), workers);
  }
}

bool bpk_read::needs_probe(const Entry& entry) const {
  return !stream_.in_head(entry.start, std::min<int64_t>(kFrameHead, entry.stop - entry.start));
}

ByteSpan bpk_read::frame_so_far(const Entry& entry) const {
  if (needs_probe(entry) || !entry.copy.empty()) return entry.copy;
  return stream_.head.slice(entry.start, std::min(entry.stop, stream_.head.size) - entry.start);
}

bool bpk_read::is_in_head(const Entry& entry) const {
  return stream_.in_head(entry.part->payload_start, entry.part->payload.size());
}

void bpk_read::want(int64_t start, int64_t size) {
  if (!wanted_.empty() && wanted_.back().start + wanted_.back().size == uint64_t(start))
    wanted_.back().size += uint64_t(size);
  else if (size)
    wanted_.push_back({uint64_t(start), uint64_t(size)});
}

ByteSpan bpk_read::take(int64_t size) {
  const ByteSpan taken = fetched_.slice(0, size);
  fetched_ = fetched_.slice(size, fetched_.size - size);
  return taken;
}
