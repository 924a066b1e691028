// A read: rounds in which the caller fetches what the next parts need, and the work between them.
#pragma once

#include "decode/part_job.hpp"

// Parts are taken in batches. The rounds of one are its entries in the directory, the starts of its
// descriptors, their rests, and its blocks; the last two are repeated if the budget asks for it.
// A round that needs only bytes of the stream's head is skipped.
struct bpk_read {
 public:
  virtual ~bpk_read() = default;

  // Returns the ranges that it needs next, or none once it is done.
  const std::vector<bpk_range>& step(bpk::ByteSpan fetched, bpk::Budget budget,
                                     bpk::Workers& workers, const bpk::Progress& progress);

  // The last part that it dealt with.
  bpk::SharedPart last_part;

 protected:
  bpk_read(bpk_stream& stream, int64_t parts) : stream_(stream), parts_(parts) {}

  // They rise with `place`, which counts the parts of this read.
  virtual int64_t part_number(int64_t place) const = 0;
  // Any thread may call it. Null if there is nothing more to do.
  virtual std::unique_ptr<bpk::PartJob> job(int64_t place, const bpk::OpenPart& part,
                                            int threads) const = 0;
  // For each part in turn, once it has run. `job` is null unless it keeps bytes.
  virtual void finish(int64_t /*place*/, const bpk::PartJob* /*job*/, bpk::Workers&) {}
  // Once all its parts are finished: how many a further sweep has, whose places count from 0 again.
  virtual int64_t next_sweep() { return 0; }

  bpk_stream& stream_;
  bpk::Budget budget_{};                     // of the step that is being taken
  double sweep_start_ = 0, sweep_stop_ = 1;  // of the progress

 private:
  struct Entry {
    int64_t number = 0;
    bpk::SharedPart part;
    int64_t start = 0, stop = 0, frame_size = 0;  // if it is not parsed yet
    bpk::Bytes copy;  // of the frame's start, unless that is in the head
    std::unique_ptr<bpk::PartJob> job;
    bpk::ByteSpan payload;
  };
  enum class Stage { kBatch, kDirectory, kProbes, kGroup, kFrames, kRound, kBlocks, kFailed };

  bool has_parts_left();
  Stage advance(Stage stage, bpk::Workers& workers, const bpk::Progress& progress);
  void begin_batch();
  void take_directory();
  void take_probes();
  void begin_group();
  void take_frames(bpk::Workers& workers, const bpk::Progress& progress);
  void parse(Entry& entry);
  void begin_round();
  void take_blocks(bpk::Workers& workers, const bpk::Progress& progress);

  double fraction(size_t i) const { return double(first_ + int64_t(i)) / double(parts_); }
  bool needs_probe(const Entry& entry) const;
  bpk::ByteSpan frame_so_far(const Entry& entry) const;
  bool is_in_head(const Entry& entry) const;
  void want(int64_t start, int64_t size);
  bpk::ByteSpan take(int64_t size);

  int64_t parts_;  // of the sweep
  Stage stage_ = Stage::kBatch;
  std::vector<Entry> batch_;
  int64_t first_ = 0;  // the place of the batch's first part
  // Within the batch: those before `done_` are, then comes the round, within the parsed group.
  size_t done_ = 0, round_end_ = 0, group_end_ = 0;
  std::vector<int64_t> listed_;  // the positions whose starts the batch needs from the directory
  std::vector<bpk_range> wanted_;
  bpk::ByteSpan fetched_;  // what is left of it
};
