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
  Chooser(const PartStatistics& statistics, PartCells cells, const Effort& effort,
          Workers& workers);

  // Chooses the blocks for a lattice that is already settled.
  Plan lattice(const Plan& plan, double bound);
  // The lattice, or a wavelet plan that meets the same bound in fewer bits.
  Plan for_bound(const Plan& lattice, double bound);
  // The plan that just meets the error; none if none does without bias.
  std::optional<Plan> for_rmse(double rmse, const MaybeSource& source);

  // For a wavelet, near the plan that the sample gave.
  Tuning first_tuning(const Plan& plan, double bound);
  // None if a lattice may not move, or a wavelet has no headroom.
  std::optional<Plan> tuned(const Tuning& tuning, const Plan& lattice, double bound);

 private:
  using Family = std::function<std::optional<Plan>(double step)>;
  struct Calibrated {
    int64_t setting;
    Plan plan;
  };
  struct Bits {
    double values, fixes;

    double total() const { return values + fixes; }
  };

  std::optional<Calibrated> calibrate(const Family& family, const PartCells& cells, double rmse,
                                      int64_t start, double enough, int most_trials);
  std::optional<Plan> lattice_at(const MaybeSource& source, double step);

  std::vector<Transform> transforms() const;
  bool persistent();
  bool is_whole(const PartCells& cells) const { return cells.values.data == cells_.values.data; }
  BlockSize block_size(bool large) const;
  int64_t ordinary(const PartCells& cells) const;
  Plan with_special(Plan plan) const;
  std::vector<Plan> lattice_plans(Plan plan) const;
  std::optional<Plan> wavelet(AxisSet axes, int depth, double bound, double step);
  std::pair<double, Plan> cheapest(const PartCells& sample, const std::vector<Plan>& plans) const;
  Bits bits(const PartCells& sample, const Plan& plan, const ErrorLimits* limits) const;

  const PartStatistics& statistics_;
  const PartCells cells_;
  const Effort& effort_;
  Workers& workers_;
  std::optional<bool> persistent_;
};

}  // namespace bpk
