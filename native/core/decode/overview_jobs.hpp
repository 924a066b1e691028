// The ways in which a part gives its share of an overview.
#pragma once

#include "decode/marked_cells.hpp"

namespace bpk {

// Once it has run, it holds the sums of its blocks, or cells that other parts may yet change. With
// neither, the part cannot serve in the way that was asked for.
struct OverviewJob : PartJob {
  mutable Sums sums;
  mutable MarkedCells cells;
};

// What a tile's parts are asked for. All must outlive the jobs.
struct OverviewRequest {
  bpk_stream& stream;
  const OpenPart& part;
  const Region& cells;  // of the array
  const Shape& shifts;
  const Values& missing;
  int threads;
  Budget budget;
};

// Decodes every cell, or of a stored overview every mean. The part is not empty.
std::unique_ptr<OverviewJob> averaging_job(const OverviewRequest& request);
// Null unless the part is a wavelet that can leave bands out.
std::unique_ptr<OverviewJob> low_bands_job(const OverviewRequest& request);
std::unique_ptr<OverviewJob> declining_job();

}  // namespace bpk
