// Chooses a part's plan, by trying plans on a sample.
#pragma once

#include "encode/best_search.hpp"
#include "encode/part_statistics.hpp"
#include "encode/quantise.hpp"
#include "encode/source_grid.hpp"

namespace bpk {

// Its plans point to `effort`.
class Chooser {
 public:
  Chooser(PartStatistics& statistics, PartCells cells, const Effort& effort, Workers& workers);

  // Chooses the blocks for a lattice that is already settled.
  Plan lattice(const Plan& plan, double bound);
  // The lattice, or a wavelet plan that meets the same bound in fewer bits.
  Plan for_bound(const Plan& lattice, double bound);
  // The plan that just meets the error; none if none does without bias.
  std::optional<Plan> for_rmse(double rmse, const std::optional<SourceGrid>& source);

  // For a wavelet, near the plan that the sample gave.
  Tuning first_tuning(const Plan& plan, double bound);
  // None if a lattice may not move, or a wavelet has no headroom.
  std::optional<Plan> tuned(const Tuning& tuning, const Plan& lattice, double bound);

 private:
  PartStatistics& statistics_;
  const PartCells cells_;
  const Effort& effort_;
  Workers& workers_;
};

}  // namespace bpk
