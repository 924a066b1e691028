// What the caller asks of a stream, once it has been checked.
#pragma once

#include "encode/bound_map.hpp"
#include "encode/layers.hpp"
#include "encode/number.hpp"
#include "format/header.hpp"

// Python's coder for effort "best", a model, or training.
struct bpk_learned_coder {
  bpk::ValueCoder code;
  std::optional<bpk::Bytes> embedded;  // the model's file, if the stream is to carry it
  bool named = false;                  // whether the user chose the model, or asked to embed it
};

namespace bpk {

struct Revision;

struct WriteOptions {
  Header header;                   // all but its part shape and resolved bound
  std::vector<Number> keep;        // finite, distinct and sorted
  std::vector<Number> thresholds;  // as the type holds them
  BoundMap bound_map;              // if there is one, the header's bound is its largest
  uint64_t per_axes = 0;
  bool hides_cells = false;  // whether readers take some that are not kept for missing
  std::shared_ptr<const Revision> revision;  // for a chunk that holds decoded values
  std::shared_ptr<const Bytes> exact;  // if it holds only a few: flags for each cell and component
  // For a store's chunk that is not rewritable in itself: every value that it changes must lie on a
  // nested lattice, or else on the watermark with this unit.
  bool nested = false;
  double watermark = 0;
  const Effort* effort = &kDefaultEffort;
  std::optional<Shape> block_shape, read_shape;
  int64_t part_size = 0;
  ValueCoder coder;  // may be empty
  bool model_named = false;
  bool overviews = false;
};

inline void take_bound_away(WriteOptions& options) {
  Header& header = options.header;
  header.mode = BPK_LOSSLESS, header.bound = header.floor = 0, options.bound_map = {};
}

}  // namespace bpk
