// Decides which passes over an array its stream takes, each from the results of those before.
#pragma once

#include "encode/extent.hpp"
#include "encode/options.hpp"
#include "encode/root_finding.hpp"
#include "encode/strategy.hpp"

namespace bpk {

struct Pass {
  enum Kind { kMeasure, kTry, kWrite } kind;
  std::optional<Goal> goal;  // with none, the parts are stored
  double start, stop;        // of its stretch of the progress
};

// One way to cut the array into parts.
struct Arrangement {
  Shape part_shape;
  int overlays = 0;
  bool revises = false;  // whether it builds on the options' revision
  bool sliced = false;   // whether each part has just one bound of the options' map
};

struct PassResult {
  std::vector<Extent> extents;  // if it measured: for each slice of `per_axes`, and component
  int version = 1;              // of the format that its parts need
  int64_t size = 0;             // of the stream, if it did not
  int64_t overview_bytes = 0;   // of those, with their fields in the header and the directory
  bool has_overview = false;    // that is not empty
  bool modelled = false;        // whether any part uses a model
};

// The most that the guarantees let a stream take.
int64_t allowed_size(const Header& header, bool overviews = false);

class Passes {
 public:
  explicit Passes(WriteOptions options);

  // Their header and coder may change from one pass to the next.
  const WriteOptions& options() const { return options_; }
  // None once the stream is written.
  const std::optional<Pass>& current() const { return current_; }
  bool revises() const { return arrangement_.revises; }
  // With length one but along the axes that the bound is per.
  Shape slices() const;
  // Looks at the first tile of a pass. True if the pass must begin again, with other tiles.
  bool reconsider(const Input& tile, Workers& workers);
  // Until the parts are arranged anew.
  void drop_overviews() { options_.header.overview_axes = 0; }
  void finish(const PassResult& result);
  // Of the last pass that wrote.
  int64_t written_size() const { return written_size_; }

 private:
  void resolve(const std::vector<Extent>& extents);
  void begin_writing(const Goal& goal, double progress);
  void arrange(const Arrangement& arrangement);
  Goal arranged_goal() const;
  Shape sliced_shape(const Shape& slices) const;
  void begin_fit(const std::vector<Extent>& extents);
  void continue_fit(int64_t size);
  void try_goal(const Goal& goal);
  [[noreturn]] void refuse_budget() const;
  void review(const PassResult& written);

  WriteOptions options_;
  std::optional<Pass> current_;
  int64_t written_size_ = 0, values_size_ = 0;
  Arrangement arrangement_;
  std::optional<Arrangement> rival_;  // still to be tried
  Goal goal_;                         // of all arrangements
  bool considered_ = false;

  // For max_bytes: the search for the least error that fits, and the sizes that it has met.
  std::optional<RootFinder> search_;
  int64_t lossless_size_ = 0, last_size_ = 0;
  double tried_progress_ = 0;
};

}  // namespace bpk
