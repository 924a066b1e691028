// What the host hands to each kernel of this folder, and what it gets back. Both sides compile it.
// Arrays are dense, and a part has at most 2^27 cells, so places fit a word.
#ifndef BOUNDPACK_JOBS
#define BOUNDPACK_JOBS

namespace bpk::jobs {

using Byte = unsigned char;
using Word = unsigned;
using Long = unsigned long long;

constexpr Word kThreads = 256;
constexpr Word kAtOnce = 8;  // cells for each thread, so that their loads overlap

struct Shape {
  Word batch, depth, height, width;
};

// copies.cu

constexpr int kMaxAxes = 32;

struct Window {
  const Byte* data;
  Word cells;
  int rank;
  Word lengths[kMaxAxes];
  long long strides[kMaxAxes];
};

struct Gather {
  Window window;
  const long long* shifts;
  Word groups;  // for each shift
  void* target;
};

struct Compare {
  Window window;
  long long shift;
  Word* differs;
};

struct Probe {
  const void* cell;
  Long pattern;  // at first, the cell's size
};

struct Probes {
  Probe* probes;
  Word count;
};

struct SetCells {
  Byte* cells;
  const long long* places;
  Word count;
  Byte value;
};

// scans.cu. Each workgroup leaves one result.

struct Values {
  const void* data;
  const Byte* holes;  // or null
  Word count;
};

// As bit patterns.
struct Ends {
  Long lowest, highest;
  Long smallest, bits;
  Word below, above;
  Word found;  // whether there are any
};

struct FindEnds {
  Values values;
  Long bottom, top;  // for find_interior
  Ends* results;
};

// It counts the cells that have the pattern in the relevant bits, or those that do not, and are no
// holes. Those get the mark, and with `overwrites` so do the others that pass the test.
struct Mark {
  Values values;
  Long pattern, relevant;
  bool inverts, overwrites;
  Byte* marks;  // or null
  Byte mark;
  Word* counts;
};

struct ListCells {
  Values values;
  double low, high, jump;
  bool peaks;
  Shape shape, piece;
  Word run;
  Word* counts;  // of those that are listed, and then of those in each piece
  Word* places;
  Word room;
};

struct Pair {
  Long cell, neighbour;
};

struct DrawPairs {
  Values values;
  Word width, count;
  Pair* pairs;
  Byte* are_holes;
};

// patterns.cu

// A hash set whose empty slots are zero. So that pattern has one more, after the others.
struct PatternSet {
  Long* keys;
  Word mask;
};

// Once there are more than `most`, each thread adds at most one to the set.
struct ListPatterns {
  Values values;
  PatternSet set;
  Word most;
  Word* count;
  Long* patterns;
};

struct LookUp {
  Values values;
  PatternSet set;
  const Long* table;
  Word count;
  int* numbers;  // of each slot's pattern in the table
  int* points;
};

struct Tabulate {
  Values values;
  const int* points;
  Word last;
  Long* exact;
  Byte* used;
  Word* misses;  // of each workgroup
};

// quantise.cu and check.cu

constexpr int kMaxPins = 8, kMaxThresholds = 32;

struct Grid {
  bool linear;
  int low_bits, correction;
  Long origin, step, last, lowest, highest;
  double unit, up_first, up_second, first_point;  // see Converter
  const Long* substitutes;
  int substitute_count;
};

struct Pin {
  Long lowest, highest, value;
  int point;
};

struct Pins {
  int count;
  Pin items[kMaxPins];
};

struct Words {
  int *high, *low, *signs;
};

struct WordEnds {
  int lowest[3], highest[3];
};

struct Quantise {
  Values values;
  Grid grid;
  double up;
  int nest;
  Pins pins;
  Words words;
  WordEnds* results;
};

struct Findings {
  double max_error, max_share, squares, sum, magnitudes;
  Word moved, patches;
};

struct Patch {
  long long place, amount;
};

// A workgroup takes a piece.
struct Check {
  Values values;
  Words words;
  Grid grid, unclamped;
  double limit, unit;
  Long whole;
  bool relative, rewritable, nested;
  Pins pins;
  int threshold_count;
  Long thresholds[kMaxThresholds];
  Shape shape, piece, tile;
  Word first_piece;
  Findings* results;
  signed char* corrections;  // or null
  Word* corrections_in_tiles;
  Patch* patches;
  Word* patch_count;
  Word patch_room;
};

// A workgroup takes a tile.
struct ListCorrections {
  const signed char* amounts;
  Word tile_cells;
  const long long* bounds;
  int *gaps, *sizes;
};

// coefficients.cu

struct Round {
  int* band;
  signed char* rests;  // or null
  Word count;
  float inverse, rounding;
  WordEnds* results;
};

struct DropOnes {
  int* band;
  signed char* rests;
  Word* drops;  // a bit for each cell
  Shape shape;
  signed char least[80];  // which never rise
};

struct ScaleErrors {
  const int *decoded, *wanted;
  const Byte* holes;
  Word count, width, pitch;
  float scale;
  short most;
  short* errors;
};

struct Responses {
  const short* weights;
  int spacing, offset, reach, core, width;
};

// A workgroup takes one of a turn's tiles.
constexpr Word kReroundingWarps = 16;  // of a workgroup, at most

struct Reround {
  int* band;
  signed char* rests;
  Shape shape, tile, first_tile, tiles;
  int ends[2];
  short* errors;
  Shape error_shape;
  Word pitch;
  Responses along_z, along_y, along_x;
  int height, far_rest, far_rest_of_zero, safe, missed;
  const int* step_costs;
  int most_total;
  Word warps;
};

// inpaint.cu

struct Known {
  float value, known;
};

// The finest level is the values with their holes, and has no cells of its own.
struct Level {
  Known* cells;
  Word height, width;
};

struct Inpaint {
  int* values;
  const Byte* holes;
  Word planes;
  Level fine, coarse;
  const Known* means;  // of each plane
  float* blends;       // a row for each plane
};

// blocks.cu, and the graphs of array/gpu/encoder/blocks.py, which has the same records

constexpr int kMaxTaps = 24;

struct SampledGroup {
  Word place, present;
  int inner, stop;
};

struct Sample {
  const int* values;
  const Byte* holes;
  bool anchored;
  int taps, offsets[kMaxTaps], columns[kMaxTaps];
  const SampledGroup* groups;
  Word count;
  int* differences;
};

struct Band {
  const int* values;
  const Byte* holes;
  int z_stride, y_stride;
  int low, high, cap, anchored, precision;
  int wide;  // whether a cell's symbol takes two words
  int layout;
  int weights[kMaxTaps];
};

struct Block {
  int band, corner, depth, height, width;
  int symbols;                            // where they start; its words end where they do
  int seed, varies, busy, words, states;  // which the kernels find
};

struct Survey {
  const Band* bands;
  Block* blocks;
};

constexpr int kPlaceBits = 13, kShiftBits = 5;  // of a symbol's word; its residual's size follows
constexpr Word kPlaces = 80 * 64;               // of a histogram; an idle lane's is the next

constexpr Word kCountingGroups = 8;  // for each block

struct Count {
  const Band* bands;
  const Block* blocks;
  const Word* counted;
  const Word* symbols;
  Word* histogram;
  Long* raw_bits;
};

// `source` counts halves of the symbols' words, or is negative for a block that is packed.
struct Placed {
  Word block, target, words;
  int source;
};

struct Collect {
  const Band* bands;
  const Block* blocks;
  const Placed* placed;
  const unsigned short* written;
  unsigned short* payload;
};

}  // namespace bpk::jobs

#endif
