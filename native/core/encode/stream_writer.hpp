// Carries out the passes over an array's parts, and lays out the header, directory and parts.
#pragma once

#include <deque>

#include "boundpack.h"
#include "encode/input.hpp"
#include "encode/passes.hpp"

namespace bpk {

class StreamWriter {
 public:
  // Of the stream. Later ones on the host may replace bytes of earlier ones there.
  struct Piece {
    int64_t offset;
    Bytes bytes;
    Array<const uint8_t> resident{};  // instead, if they lie on a device
  };

  // With `whole`, it asks for no box. The `queues` of a device outlive it and its pieces, and each
  // takes one tile at a time.
  StreamWriter(WriteOptions options, std::optional<Input> whole, std::vector<Device*> queues = {});

  const Header& header() const { return passes_.options().header; }
  // The box that the next step needs.
  const std::optional<Region>& wanted() const { return wanted_; }
  // Works until it needs its caller. `part` holds the wanted box, if there is one.
  bpk_write_request step(const Input& part, Workers& workers, const Progress& progress);
  // Instead of the steps, if it has the whole array. The pieces stay where they were made.
  std::deque<Piece> finish(Workers& workers, const Progress& progress);
  // Once it is done.
  int64_t size() const { return passes_.written_size(); }

 private:
  // What the current pass makes of a tile.
  struct Outcome {
    std::vector<EncodedPart> parts, overviews;
    std::vector<std::pair<size_t, Extent>> extents;  // with their places in the pass's result
  };

  void begin_pass();
  void advance(Workers& workers, const Progress& progress);
  void take(const std::vector<Input>& tiles, Workers& workers, const Progress& progress);
  Outcome work_on(int64_t number, const Input& tile, Device* queue, Workers& workers,
                  const Progress& progress) const;
  void measure(int64_t number, Input tile, Workers& workers, Outcome& outcome) const;
  Progress stretch_of(int64_t number, int64_t parts, const Progress& progress) const;
  void append(int64_t number, EncodedPart part);
  void append_overview(EncodedPart part);
  void append(Bytes bytes, Array<const uint8_t> resident = {});
  void end_pass();

  Passes passes_;
  const std::optional<Input> whole_;
  const std::vector<Device*> queues_;
  std::optional<Region> wanted_;
  std::deque<Piece> waiting_;
  Bytes lent_;  // until the next step

  // Of the current pass.
  int64_t parts_ = 0, taken_ = 0, directory_offset_ = 0;
  Writer directory_;
  PassResult result_;
};

}  // namespace bpk
