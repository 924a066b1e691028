// A plan: the jobs that decode one box of one part.
#pragma once

#include "decode/block_selection.hpp"
#include "decode/stream.hpp"
#include "kernels.hpp"

namespace bpk::gpu {

// A stage may use what the earlier ones made. Merges count down from theirs by depth, and overlays
// count up from the last.
enum Stage { kPrepare, kHoles, kBlocks, kLastMerge = 100, kScatter, kFinish };

// A buffer of the caller's.
struct Output {
  int64_t memory = -1, segment = 0;
};

struct Task {
  int stage;
  Code kernel;
  int64_t groups, job;
  int64_t length = 0;      // of one of its workgroups' work; the slowest should start first
  bool is_aside = false;   // whether nothing before kScatter needs it
  bool is_direct = false;  // whether it writes to its piece's output of values
  Output output{};
};

// A job is a record of 32-bit words, whose fields the kernel's module names.
struct Jobs {
  int64_t first = 0;  // the address of the first word
  std::vector<int32_t> words;
  std::vector<Task> tasks;

  int64_t end() const { return first + int64_t(words.size()); }
  // Both return the address.
  template <class Range = std::initializer_list<int64_t>>
  int64_t record(const Range& numbers) {
    const int64_t address = end();
    words.insert(words.end(), numbers.begin(), numbers.end());
    return address;
  }
  // Two words for each number, the low one first.
  int64_t record_pairs(std::initializer_list<uint64_t> numbers);
};

// Bytes of the stream, and their place in the plan's share of a buffer. Devices copy whole words,
// so a range keeps its place within a word, and shares no word with another.
struct Range {
  int64_t start, stop, place;
};

// Bytes of each kind of buffer.
struct Sizes {
  int64_t scratch = 0, jobs = 0, stream = 0;

  int64_t largest() const { return std::max({scratch, jobs, stream}); }
  Sizes operator+(const Sizes& it) const {
    return {scratch + it.scratch, jobs + it.jobs, stream + it.stream};
  }
};

// Addresses count 32-bit words from the plan's own start in each buffer.
struct Plan : Jobs {
  int64_t scratch = 0;
  std::vector<Range> ranges;
  int64_t stream_size = 0;
  std::shared_ptr<const Model> model;  // of its tasks that run a program

  // At most. Where one passes 2 GiB, its addresses have wrapped, and it must not be run.
  Sizes sizes() const;
  int64_t reserve(int64_t words);
  void fill(int64_t target, int64_t cells, int64_t value);
  // Asks for some of a part's groups of blocks, or for all its bytes.
  void take(const OpenPart& part, const Flags& groups, bool whole_payload, bool verify);
  // In 16-bit words, of a byte of the stream that it has taken.
  int64_t place_of(int64_t offset) const;
};

// A warp's loads then take whole cache lines.
inline int64_t aligned(int64_t words) { return (words + 31) & -32; }

}  // namespace bpk::gpu
