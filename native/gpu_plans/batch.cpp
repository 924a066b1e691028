#include "batch.hpp"

#include <map>
#include <string_view>

#include "program/model.hpp"

namespace bpk::gpu {
namespace {

constexpr int64_t kMaxPackedBytes = 1 << 16;  // of a plan; copying them beats listing them

void add_copies(std::vector<Copy>& copies, const Read& read, const OwnedPiece& piece,
                int64_t base) {
  const int64_t segment = read.segment_size;
  for (const auto& [start, stop, place] : piece.plan->ranges)
    for (int64_t at = start & ~3, end = (stop + 3) & ~3, size; at < end; at += size) {
      size = std::min(end - at, segment - at % segment);
      copies.push_back({piece.owner, at / segment, at % segment, base + place + at - start, size});
    }
}

// Where each piece's bytes start, if all lie in one stretch each of the same uploaded buffer.
std::optional<Numbers> use_in_place(Batch& batch, const std::vector<Read>& reads,
                                    const std::vector<OwnedPiece>& pieces) {
  Numbers bases;
  std::vector<Copy> copies;
  for (const OwnedPiece& piece : pieces) {
    const Read& read = reads[size_t(piece.owner)];
    const Read& first = reads[size_t(pieces[0].owner)];
    if (!read.segment_size || read.stream != first.stream || read.upload != first.upload) return {};
    const size_t before = copies.size();
    add_copies(copies, read, piece, 0);
    if (copies.size() > before + 1) return {};
    if (copies.size() > before && copies.back().segment != copies[0].segment) return {};
    bases.push_back(copies.size() > before ? copies.back().start : 0);
  }
  batch.in_place = copies.empty() ? Copy{pieces[0].owner, 0, 0, 0, 0} : copies[0];
  return bases;
}

Numbers gather_bytes(Batch& batch, const std::vector<Read>& reads,
                     const std::vector<OwnedPiece>& pieces) {
  Numbers bases(pieces.size(), -1);
  for (size_t number = 0; number < pieces.size(); ++number) {
    const Read& read = reads[size_t(pieces[number].owner)];
    const Plan& plan = *pieces[number].plan;
    if (read.segment_size || !read.is_in_memory() || plan.stream_size > kMaxPackedBytes) continue;
    bases[number] = int64_t(batch.packed.size());
    batch.packed.resize(size_t(bases[number] + plan.stream_size));
    for (const auto& [start, stop, place] : plan.ranges) {
      std::copy_n(read.stream->head.slice(start, stop - start).data, stop - start,
                  batch.packed.begin() + bases[number] + place);
      read.stream->bytes_used += uint64_t(stop - start);
    }
  }
  auto end = int64_t(batch.packed.size());
  for (size_t number = 0; number < pieces.size(); ++number) {
    if (bases[number] >= 0) continue;
    const OwnedPiece& piece = pieces[number];
    if (const Read& read = reads[size_t(piece.owner)]; read.segment_size)
      add_copies(batch.copies, read, piece, end);
    else if (piece.plan->stream_size)
      batch.fetches.push_back({piece.owner, end, piece.plan->ranges});
    bases[number] = end, end += piece.plan->stream_size;
  }
  return bases;
}

// A task, with the starts of its plan's addresses.
struct PlacedTask {
  const Task* task;
  int64_t jobs, scratch, stream, owner;
};

// Tasks that one launch serves.
struct Gathered {
  int stage;
  bool is_aside;
  Launch launch;
  int64_t length;
  std::vector<PlacedTask> tasks;
};

class TaskTable {
 public:
  void add(const PlacedTask& placed, const Piece& piece) {
    const Task& task = *placed.task;
    const Output output = task.is_direct ? piece.direct.output : task.output;
    const auto model = task.kernel.family() == Family::kProgram ? piece.plan->model : nullptr;
    const ByteSpan program = model ? model->program_bytes() : ByteSpan();
    const Key key{
        task.stage,           task.is_aside,
        task.kernel.digits(), output.memory,
        output.segment,       {reinterpret_cast<const char*>(program.data), size_t(program.size)}};
    const auto [found, is_new] = numbers_.try_emplace(key, gathered_.size());
    if (is_new)
      gathered_.push_back(
          {task.stage, task.is_aside, {0, 0, task.kernel, model, output, 0, 0, 0}, 0, {}});
    Gathered& it = gathered_[found->second];
    it.tasks.push_back(placed);
    it.launch.groups += task.groups, it.length = std::max(it.length, task.length);
  }

  void write(Batch& batch) {
    // A few slow workgroups must not wait for room behind a launch that fills the device.
    const auto order = [](const Gathered& it) {
      return std::tuple(it.stage, it.is_aside, it.launch.kernel.family() == Family::kUnpack,
                        it.launch.groups);
    };
    std::sort(gathered_.begin(), gathered_.end(),
              [&](const Gathered& a, const Gathered& b) { return order(a) < order(b); });
    int64_t turn = -1, last_merge = -1;
    int stage = -1;
    for (Gathered& it : gathered_) {
      // Only blocks take long while they leave the device idle. For others the waits cost more.
      turn += it.stage != stage || (stage != kHoles && stage != kBlocks);
      it.launch.turn = turn, stage = it.stage;
      if (stage <= kLastMerge) last_merge = turn;
    }
    for (Gathered& it : gathered_) {
      it.launch.slack = it.is_aside ? last_merge - it.launch.turn : 0;
      write_tasks(it, batch.jobs);
      batch.launches.push_back(it.launch);
    }
  }

 private:
  static void write_tasks(Gathered& it, std::vector<int32_t>& words) {
    if (it.length)
      std::stable_sort(it.tasks.begin(), it.tasks.end(), [](const auto& a, const auto& b) {
        return a.task->length > b.task->length;
      });
    it.launch.first_task = int64_t(words.size()), it.launch.tasks = int64_t(it.tasks.size());
    int64_t first_group = 0;
    for (const auto& [task, jobs, scratch, stream, owner] : it.tasks) {
      for (int64_t word : {first_group, jobs + task->job, jobs, scratch, stream / 2, owner})
        words.push_back(int32_t(word));
      first_group += task->groups;
    }
  }

  using Key = std::tuple<int, bool, uint64_t, int64_t, int64_t, std::string_view>;
  std::map<Key, size_t> numbers_;
  std::vector<Gathered> gathered_;
};

}  // namespace

Batch::Batch(const std::vector<Read>& reads, const std::vector<OwnedPiece>& pieces) {
  std::optional<Numbers> bases = use_in_place(*this, reads, pieces);
  if (!bases) bases = gather_bytes(*this, reads, pieces);
  for (const OwnedPiece& piece : pieces) sizes = sizes + piece.plan->sizes();
  jobs.reserve(size_t(sizes.jobs / 4));
  TaskTable table;
  int64_t scratch = 0;
  for (size_t number = 0; number < pieces.size(); ++number) {
    const OwnedPiece& piece = pieces[number];
    const auto base = int64_t(jobs.size());
    for (const Jobs* it : {static_cast<const Jobs*>(piece.plan.get()), &piece.walks}) {
      jobs.insert(jobs.end(), it->words.begin(), it->words.end());
      for (const Task& task : it->tasks)
        table.add({&task, base, scratch, (*bases)[number], piece.owner}, piece);
    }
    for (int64_t job : piece.plan->direct_jobs)
      std::copy_n(piece.direct.window.begin(), 4, jobs.begin() + base + job);
    scratch += piece.plan->scratch;
  }
  table.write(*this);
}

}  // namespace bpk::gpu
