// All that another decoder, such as a GPU's, must know to decode a box of a part. Its records hold
// only 64-bit integers, so that they can be seen as tables.
#pragma once

#include "decode/stream.hpp"

namespace bpk {

struct PlannedBand {
  int64_t layer;  // its place among the plan's
  Index shape, block;
  Index start, extent;  // of the window that the box needs
  int64_t cells;        // in that window
  int64_t layout, anchored;
  // Of one batch of its largest block.
  int64_t block_cells, block_width, block_steps;
  int64_t low, high, cap, step, bias;
  int64_t precision;
  std::array<int64_t, kMaxTaps> weights;  // for its stencil, and then zeros
  int64_t first_block, blocks;            // those that the window touches, in C order
  int64_t single_states;                  // how many of those have one rANS state
  int64_t first_parameter;                // or -1, if the tables code it
  std::array<int64_t, 2> batch_weights;
};

// Of a tile that the box touches, counted from the start of the lists' windows.
struct PlannedEntries {
  int64_t first, count;
};

struct PlannedLayer {
  const char* name;  // as docs/format.md has it
  int64_t first_band = 0, end_band = 0;
  // The counts, resolutions and changes in turn; none if no block needs the tables.
  Numbers tables{};
  int64_t resolutions = 0;
  // Of a sparse list.
  Index tile{};
  std::vector<PlannedEntries> entries{};
};

// A band's window, or the merge of two earlier nodes along an axis.
struct PlannedNode {
  Index shape;
  int64_t band;  // or -1
  int64_t low, high, axis;
  int64_t skipped;  // the merged places before its first
  int64_t linear;
};

// Bytes of the stream, and their place in one buffer. Devices copy whole 32-bit words, so a range
// keeps its place within a word, and shares no word with another.
struct PlannedRange {
  int64_t start, stop, place;
};

// Groups and blocks start at a count of 16-bit words in that buffer.
struct PlannedGroup {
  int64_t start, words, checksum;
};

struct BoxPlan {
  // With `whole_payload`, there is one range, which holds every block of the part.
  BoxPlan(const bpk_stream& stream, SharedPart part, const Box& box, bool whole_payload);

  SharedPart part;  // for its grid and palette
  std::vector<PlannedRange> ranges;
  int64_t buffer_size = 0;
  std::vector<PlannedGroup> groups;
  // A start of -1 marks one that the box does not need. A stored part lists all of its own.
  std::vector<BlockRecord> blocks;
  // The values come first. A sparse list that has no entry in the box's tiles is left out.
  std::vector<PlannedLayer> layers;
  std::vector<PlannedBand> bands;
  std::vector<PlannedNode> tree;  // of a pyramid; the root is last
  std::shared_ptr<const Model> model;
  Numbers parameters;
};

// A stored part's cells lie along x.
AxisMap axes_of(const OpenPart& part);

}  // namespace bpk
