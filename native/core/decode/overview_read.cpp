#include "decode/overview_read.hpp"

#include <utility>

#include "decode/overview_jobs.hpp"

namespace bpk {
namespace {

constexpr double kSweepProgress = 0.1;  // of a sweep that may leave tiles to another

Selection selection_of(const Region& cells) {
  Selection selection;
  for (size_t axis = 0; axis < cells.shape.size(); ++axis)
    selection.sides.push_back({cells.start[axis], 1, cells.shape[axis], 0, 0});
  return selection;
}

// It sweeps the tiles in the cheapest way first. Each sweep leaves those that it cannot serve to
// the next. What serves a tile depends on no slice, so a block has the same bits in any of them.
class OverviewRead : public bpk_read {
 public:
  OverviewRead(bpk_stream& stream, OverviewOutput output, const Values& missing)
      : bpk_read(stream, 0),
        header_(stream.header),
        output_(std::move(output)),
        missing_(held_by(header_.type(), missing)),
        selection_(selection_of(output_.cells())) {}

 private:
  // A tile of one part needs no sweep for its low bands, since it waits for no other's answer.
  enum Way { kNoWay, kStoredOverview, kOnlyLowBands, kAnyWay };

  bool stored_overviews_serve() const {
    const Shape stored = header_.overview_shifts();
    return header_.overview_axes &&
           std::equal(stored.begin(), stored.end(), output_.shifts().begin(), std::less_equal<>());
  }

  int64_t next_sweep() override {
    const int64_t tiles = way_ == kNoWay ? selection_.parts(header_) / header_.parts_per_tile()
                                         : int64_t(left_.size());
    tiles_ = std::exchange(left_, {});
    way_ = way_ < kStoredOverview && stored_overviews_serve()     ? kStoredOverview
           : way_ < kOnlyLowBands && header_.parts_per_tile() > 1 ? kOnlyLowBands
                                                                  : kAnyWay;
    each_ = way_ == kStoredOverview ? header_.components() : header_.parts_per_tile();
    sweep_start_ = tiles_.empty() ? 0 : sweep_stop_;
    sweep_stop_ = way_ == kAnyWay ? 1 : sweep_start_ + kSweepProgress;
    return tiles * each_;
  }

  int64_t tile_at(int64_t place) const {
    const int64_t all = header_.parts_per_tile();
    return tiles_.empty() ? selection_.part_number(header_, place / each_ * all) / all
                          : tiles_[size_t(place / each_)];
  }

  int64_t part_number(int64_t place) const override {
    return (way_ == kStoredOverview ? header_.parts() : 0) + tile_at(place) * each_ + place % each_;
  }

  std::unique_ptr<PartJob> job(int64_t, const OpenPart& part, int threads) const override {
    if (part.is_empty) return way_ == kStoredOverview ? declining_job() : nullptr;
    if (way_ == kStoredOverview && !serves(*part.coded, missing_)) return declining_job();
    const OverviewRequest request{stream_,  part,    output_.cells(), output_.shifts(),
                                  missing_, threads, budget_};
    std::unique_ptr<OverviewJob> job;
    if (way_ == kOnlyLowBands) {
      // Classes may stand for an overlay's cells, or leave a complex number without its other half.
      if (!header_.place_of(part.number).overlay && part.coded && !part.coded->special)
        job = low_bands_job(request);
      return job ? std::move(job) : declining_job();
    }
    if (way_ == kAnyWay && each_ == 1) job = low_bands_job(request);
    return job ? std::move(job) : averaging_job(request);
  }

  void finish(int64_t place, const PartJob* done, Workers& workers) override {
    const int64_t number = part_number(place);
    if (const auto* job = static_cast<const OverviewJob*>(done)) {
      if (job->sums.sums)
        sums_.push_back(job->sums);
      else if (!job->cells.values)
        is_declined_ = true;
      else if (header_.place_of(number).overlay)
        cells_.back().cover(job->cells, header_.type().size);
      else
        cells_.push_back(job->cells);
    }
    if ((place + 1) % each_) return;
    std::exchange(is_declined_, false) ? left_.push_back(tile_at(place))
                                       : finish_tile(number, workers);
    sums_.clear(), cells_.clear();
  }

  void finish_tile(int64_t number, Workers& workers) {
    const Region share = intersection(header_.tile_region(number), output_.cells());
    if (cells_.size() == 2) cells_[0].share_marks(cells_[1]);
    for (const MarkedCells& it : cells_)
      sums_.push_back(add_up(it.known(share, Shape(share.shape.size()), header_.type()),
                             output_.shifts(), header_.shape, workers));
    output_.add(share, sums_);
    budget_.hold_part_to(output_.waiting_bytes());
  }

  const Header& header_;
  OverviewOutput output_;
  const Values missing_;
  const Selection selection_;

  // Of the sweep. The first lists no tiles, and takes all of the selection's.
  Way way_ = kNoWay;
  Numbers tiles_, left_;
  int64_t each_ = 1;  // parts of a tile

  // Of the tile that is being finished, for each component so far.
  std::vector<Sums> sums_;
  std::vector<MarkedCells> cells_;
  bool is_declined_ = false;
};

}  // namespace

std::unique_ptr<bpk_read> overview_read(bpk_stream& stream, OverviewOutput output,
                                        const Values& missing) {
  require(missing.empty() || !is_complex(stream.header.dtype),
          "a complex number is missing only if it is masked or not finite");
  return std::make_unique<OverviewRead>(stream, std::move(output), missing);
}

}  // namespace bpk
