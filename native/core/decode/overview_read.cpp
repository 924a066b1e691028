#include "decode/overview_read.hpp"

#include "decode/marked_cells.hpp"

namespace bpk {
namespace {

Selection selection_of(const Region& cells) {
  Selection selection;
  for (size_t axis = 0; axis < cells.shape.size(); ++axis)
    selection.sides.push_back({cells.start[axis], 1, cells.shape[axis], 0, 0});
  return selection;
}

// What one part gives towards its tile's blocks: their sums, or cells that others may yet change.
struct OverviewJob : PartJob {
  mutable Sums sums;
  mutable MarkedCells cells;
};

class AveragingJob : public OverviewJob {
 public:
  // With no `shifts`, it keeps the cells.
  AveragingJob(MarkedDecoder decoder, Region share, const Shape* shifts, const Shape& shape)
      : decoder_(std::move(decoder)), share_(std::move(share)), shifts_(shifts), shape_(shape) {
    extract = decoder_.plan().extract, effort = decoder_.plan().effort;
    kept_bytes =
        shifts ? Sums::kCellBytes * cell_count(blocks_of(share_, *shifts).shape) : decoder_.bytes();
    scratch_bytes = decoder_.plan().scratch_bytes + decoder_.bytes() + kept_bytes;
  }

  void run(const LoadedPayload& payload, bool is_small, Workers& workers,
           const Progress& progress) const override {
    cells = decoder_.run(payload, is_small, workers, progress);
    if (!shifts_) return;
    const KnownCells samples = cells.samples(share_, Shape(shape_.size()), decoder_.type());
    sums = add_up(samples, *shifts_, shape_, workers), cells = {};
  }

 private:
  const MarkedDecoder decoder_;
  const Region share_;
  const Shape* const shifts_;
  const Shape& shape_;
};

class OverviewRead : public bpk_read {
 public:
  OverviewRead(bpk_stream& stream, OverviewOutput output)
      : bpk_read(stream, selection_of(output.cells()).parts(stream.header)),
        header_(stream.header),
        output_(std::move(output)),
        selection_(selection_of(output_.cells())) {}

 private:
  int64_t part_number(int64_t place) const override {
    return selection_.part_number(header_, place);
  }

  std::unique_ptr<PartJob> job(int64_t, const OpenPart& part, int threads) const override {
    if (part.is_empty) return nullptr;
    const Region tile = header_.part_region(part.number);
    const Region share = intersection(tile, output_.cells());
    return std::make_unique<AveragingJob>(
        MarkedDecoder(stream_, part, within(share, tile), threads, budget_), share,
        header_.parts_per_tile() == 1 ? &output_.shifts() : nullptr, header_.shape);
  }

  void finish(int64_t place, const PartJob* done, Workers& workers) override {
    const int64_t number = part_number(place);
    if (const auto* job = static_cast<const OverviewJob*>(done)) {
      if (job->sums.sums)
        sums_.push_back(job->sums);
      else if (header_.place_of(number).overlay)
        cells_.back().cover(job->cells, header_.type().size);
      else
        cells_.push_back(job->cells);
    }
    if ((place + 1) % header_.parts_per_tile()) return;
    const Region share = intersection(header_.part_region(number), output_.cells());
    if (cells_.size() == 2) cells_[0].share_marks(cells_[1]);
    for (const MarkedCells& it : cells_)
      sums_.push_back(add_up(it.samples(share, Shape(share.shape.size()), header_.type()),
                             output_.shifts(), header_.shape, workers));
    output_.add(share, sums_);
    sums_.clear(), cells_.clear();
    budget_.hold_part_to(output_.waiting_bytes());
  }

  const Header& header_;
  OverviewOutput output_;
  const Selection selection_;
  // Of the tile that is being finished, for each component so far.
  std::vector<Sums> sums_;
  std::vector<MarkedCells> cells_;
};

}  // namespace

std::unique_ptr<bpk_read> overview_read(bpk_stream& stream, OverviewOutput output) {
  return std::make_unique<OverviewRead>(stream, std::move(output));
}

}  // namespace bpk
