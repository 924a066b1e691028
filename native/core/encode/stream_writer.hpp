// Carries out the passes over an array's parts, and lays out the header, directory and parts.
#pragma once

#include <deque>

#include "boundpack.h"
#include "encode/input.hpp"
#include "encode/passes.hpp"

namespace bpk {

class StreamWriter {
 public:
  // With `whole`, it asks for no box.
  StreamWriter(WriteOptions options, std::optional<Input> whole);

  const Header& header() const { return passes_.options().header; }
  // The box that the next step needs.
  const std::optional<Region>& wanted() const { return wanted_; }
  // Works until it needs its caller. `part` holds the wanted box, if there is one.
  bpk_write_request step(const Input& part, Workers& workers, const Progress& progress);

 private:
  struct Piece {
    int64_t offset;
    Bytes bytes;
  };

  void begin_pass();
  void take(const Input& tile, Workers& workers, const Progress& progress);
  void measure(int64_t number, const Input& tile, Workers& workers);
  void append(int64_t number, EncodedPart part);
  void append(Bytes bytes);
  void end_pass();

  Passes passes_;
  const std::optional<Input> whole_;
  std::optional<Region> wanted_;
  std::deque<Piece> waiting_;
  Bytes lent_;  // until the next step

  // Of the current pass.
  int64_t parts_ = 0, taken_ = 0, directory_offset_ = 0;
  Writer directory_;
  PassResult result_;
};

}  // namespace bpk
