#include "decode/overview_jobs.hpp"

#include "decode/low_bands.hpp"

namespace bpk {
namespace {

int64_t bytes_of_sums(const Region& cells, const Shape& shifts) {
  return Sums::kCellBytes * cell_count(blocks_of(cells, shifts).shape);
}

class AveragingJob : public OverviewJob {
 public:
  explicit AveragingJob(const OverviewRequest& request)
      : header_(request.stream.header),
        shifts_(request.shifts),
        is_stored_(header_.is_overview(request.part.number)),
        keeps_cells_(!is_stored_ && header_.parts_per_tile() > 1),
        own_shifts_(is_stored_ ? header_.overview_shifts() : Shape(shifts_.size())),
        share_(intersection(header_.tile_region(request.part.number), request.cells)),
        decoder_(request.stream, request.part,
                 within(blocks_of(share_, own_shifts_), header_.part_region(request.part.number)),
                 request.missing, request.threads, request.budget) {
    extract = decoder_.plan().extract, effort = decoder_.plan().effort;
    kept_bytes = keeps_cells_ ? decoder_.bytes() : bytes_of_sums(share_, shifts_);
    // Cells that are kept lie beside those of the tile's other component, and of an overlay.
    scratch_bytes = decoder_.plan().scratch_bytes + (keeps_cells_ ? 3 : 1) * decoder_.bytes() +
                    header_.components() * bytes_of_sums(share_, shifts_);
  }

  void run(const LoadedPayload& payload, bool is_small, Workers& workers,
           const Progress& progress) const override {
    cells = decoder_.run(payload, is_small, workers, progress);
    if (keeps_cells_) return;
    sums =
        add_up(cells.known(share_, own_shifts_, decoder_.type()), shifts_, header_.shape, workers);
    cells = {};
  }

 private:
  const Header& header_;
  const Shape& shifts_;
  const bool is_stored_, keeps_cells_;
  const Shape own_shifts_;
  const Region share_;
  const MarkedDecoder decoder_;
};

class LowBandsJob : public OverviewJob {
 public:
  LowBandsJob(const OverviewRequest& request, const Region& share, LowBands bands)
      : stream_(request.stream),
        part_(request.part),
        bands_(std::move(bands)),
        blocks_(*part_.coded) {
    bands_.select(blocks_);
    extract = Extract(part_.payload, blocks_.groups(part_.payload));
    effort = bands_.cells() * (part_.coded->values.use ? kModelEffort : 1);
    kept_bytes = bytes_of_sums(share, request.shifts);
    scratch_bytes = bands_.scratch_bytes(request.threads) + kept_bytes;
  }

  void run(const LoadedPayload& payload, bool, Workers& workers,
           const Progress& progress) const override {
    const LoadedPart loaded(part_, payload, stream_.models, &blocks_);
    sums = bands_.add_up(loaded, workers, progress);
    stream_.blocks_decoded += loaded.blocks_decoded();
  }

 private:
  bpk_stream& stream_;
  const OpenPart& part_;
  const LowBands bands_;
  BlockSelection blocks_;
};

struct DecliningJob : OverviewJob {
  DecliningJob() { kept_bytes = sizeof *this; }
  void run(const LoadedPayload&, bool, Workers&, const Progress&) const override {}
};

}  // namespace

std::unique_ptr<OverviewJob> averaging_job(const OverviewRequest& request) {
  return std::make_unique<AveragingJob>(request);
}

std::unique_ptr<OverviewJob> low_bands_job(const OverviewRequest& request) {
  if (!request.part.coded) return nullptr;
  const Header& header = request.stream.header;
  const Region tile = header.tile_region(request.part.number),
               share = intersection(tile, request.cells);
  auto bands =
      LowBands::of(header, *request.part.coded, tile, share, request.shifts, request.missing);
  return bands ? std::make_unique<LowBandsJob>(request, share, std::move(*bands)) : nullptr;
}

std::unique_ptr<OverviewJob> declining_job() { return std::make_unique<DecliningJob>(); }

}  // namespace bpk
