// An open stream: its header, its models, and the parts that were last parsed.
#pragma once

#include <atomic>
#include <memory>

#include "format/part.hpp"
#include "program/models.hpp"

namespace bpk {

// A parsed descriptor, and where its part lies. Threads share it.
class OpenPart : public Part {
 public:
  // `frame` starts at `start` in the stream.
  OpenPart(ByteSpan frame, int64_t start, const Header& header, int64_t number,
           Allowance allowance);
  ~OpenPart();

  // A layer's decoding tables, by its place in CodedPart::layers. They are built on first use.
  const int32_t* entries(size_t place, const Layer& layer) const;

  int64_t number;
  Shape shape;
  int64_t payload_start;  // in the stream
  int64_t memory;         // about the most bytes that this holds

 private:
  mutable std::atomic<const std::vector<int32_t>*> entries_[5] = {};
};

using SharedPart = std::shared_ptr<const OpenPart>;

// Any thread may call it, and a process may fork meanwhile.
class PartCache {
 public:
  SharedPart find(int64_t number);
  // The least recently used make room.
  void add(SharedPart part, Budget budget);

 private:
  std::vector<SharedPart> parts_;  // the most recent last
};

// What stands for the size of a stream that the caller does not know. None is larger.
constexpr int64_t kNoEnd = int64_t(1) << 62;

}  // namespace bpk

struct bpk_stream {
  // `head` holds at least the header, and must outlive this.
  bpk_stream(bpk::ByteSpan head, int64_t total);

  bool in_head(int64_t start, int64_t size) const { return size <= head.size - start; }
  int64_t parts_start() const { return header_end + header.directory_size(); }

  const bpk::ByteSpan head;
  const int64_t total;  // or kNoEnd
  const bpk::Header header;
  const int64_t header_end, parts, all_parts;  // the last with the overviews
  bpk::Models models;
  bpk::PartCache cache;
  std::atomic<uint64_t> parts_parsed{0}, bytes_used{0}, blocks_decoded{0};
};
