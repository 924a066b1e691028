#include "decode/reads.hpp"

namespace bpk {
namespace {

std::unique_ptr<PartJob> decoding_job(bpk_stream& stream, const OpenPart& part, Selections shares,
                                      int threads, Budget budget) {
  if (part.coded) return coded_part_job(stream, part, std::move(shares), threads, budget);
  return part.is_empty ? nullptr : stored_part_job(stream, part, std::move(shares));
}

class RegionRead : public bpk_read {
 public:
  RegionRead(bpk_stream& stream, Selection selection)
      : bpk_read(stream, selection.parts(stream.header)), selection_(std::move(selection)) {}

 private:
  int64_t part_number(int64_t place) const override {
    return selection_.part_number(stream_.header, place);
  }

  std::unique_ptr<PartJob> job(int64_t place, const OpenPart& part, int threads) const override {
    Selection share = selection_;
    share.narrow(stream_.header, place);
    return decoding_job(stream_, part, Selections(share), threads, budget_);
  }

  const Selection selection_;
};

// Which selections take from each tile.
struct Visits {
  struct Visit {
    int64_t tile, place;  // the place of the tile's first part among those of the selection
    size_t selection;
  };
  std::vector<Visit> visits;   // by tile
  std::vector<size_t> firsts;  // of each tile's, and then their number

  Visits(const Header& header, const Selections& selections, Budget budget) {
    const int64_t each = header.parts_per_tile();
    int64_t count = int64_t(selections.size());
    Selection selection;
    visits.reserve(selections.size());
    for (size_t number = 0; number < selections.size(); ++number) {
      selections.get(number, selection);
      const int64_t parts = selection.parts(header);
      // Each part gets a selection of its own.
      budget.hold_part_to(selections.bytes_for(count = capped_sum(count, parts)));
      for (int64_t place = 0; place < parts; place += each)
        visits.push_back({selection.part_number(header, place) / each, place, number});
    }
    const auto by_tile = [](const Visit& a, const Visit& b) { return a.tile < b.tile; };
    if (!std::is_sorted(visits.begin(), visits.end(), by_tile))
      std::stable_sort(visits.begin(), visits.end(), by_tile);
    for (size_t at = 0; at < visits.size(); ++at)
      if (!at || visits[at].tile != visits[at - 1].tile) firsts.push_back(at);
    firsts.push_back(visits.size());
  }
};

class ManyRead : public bpk_read {
 public:
  ManyRead(bpk_stream& stream, Selections selections, Visits visits)
      : bpk_read(stream, int64_t(visits.firsts.size() - 1) * stream.header.parts_per_tile()),
        selections_(std::move(selections)),
        tiles_(std::move(visits)),
        each_(stream.header.parts_per_tile()) {}

 private:
  int64_t part_number(int64_t place) const override {
    return tiles_.visits[tiles_.firsts[size_t(place / each_)]].tile * each_ + place % each_;
  }

  std::unique_ptr<PartJob> job(int64_t place, const OpenPart& part, int threads) const override {
    const size_t first = tiles_.firsts[size_t(place / each_)],
                 end = tiles_.firsts[size_t(place / each_) + 1];
    Selections shares(selections_.rank());
    shares.reserve(end - first);
    Selection share;
    for (size_t at = first; at < end; ++at) {
      selections_.get(tiles_.visits[at].selection, share);
      share.narrow(stream_.header, tiles_.visits[at].place + place % each_);
      shares.add(share);
    }
    return decoding_job(stream_, part, std::move(shares), threads, budget_);
  }

  const Selections selections_;
  const Visits tiles_;
  const int64_t each_;
};

// Its payload is verified for it, like any job's.
class Verification : public PartJob {
 public:
  Verification(const Models& models, const OpenPart& part) : models_(models), part_(part) {
    extract = Extract(part.payload, Flags(part.payload.checksums.size(), 1));
    effort = extract.size / 16;
  }

  void run(const LoadedPayload&, bool, Workers&, const Progress&) const override {
    if (part_.coded) models_.checked_model(part_.coded->values);
  }

 private:
  const Models& models_;
  const OpenPart& part_;
};

bpk_part described(const OpenPart& open) {
  bpk_part part{};
  std::fill_n(part.sections, BPK_SECTIONS, -1);
  if (open.is_empty) return part.kind = BPK_PART_EMPTY, part;
  if (!open.coded) {
    part.kind = BPK_PART_STORED, part.sections[BPK_VALUES] = open.payload.size();
    part.cells = uint64_t(cell_count(open.shape));
    return part;
  }
  const CodedPart& coded = *open.coded;
  part.kind = coded.pyramid ? BPK_PART_WAVELET : BPK_PART_LATTICE;
  if (const auto& use = coded.values.use) {
    part.model = bpk_model_origin(use->name.origin);
    std::copy(use->name.fingerprint.begin(), use->name.fingerprint.end(), part.fingerprint);
  }
  part.sections[BPK_VALUES] = coded.values.payload_size();
  if (coded.special) part.sections[BPK_SPECIAL_CELLS] = coded.special->layer.payload_size();
  if (coded.corrections) part.sections[BPK_CORRECTIONS] = coded.corrections->layer.payload_size();
  if (coded.patches) part.sections[BPK_PATCHES] = coded.patches->layer.payload_size();
  if (coded.point_offsets) part.sections[BPK_POINT_OFFSETS] = coded.point_offsets->payload_size();
  part.cells = coded.errors.cells, part.max_error = coded.errors.largest;
  part.rmse = coded.errors.rms, part.max_pointwise_error = coded.errors.largest_share;
  return part;
}

class Inspection : public bpk_read {
 public:
  Inspection(bpk_stream& stream, int64_t first, int64_t count, bpk_part* parts, bool verify)
      : bpk_read(stream, count), first_part_(first), descriptions_(parts), verify_(verify) {}

 private:
  int64_t part_number(int64_t place) const override { return first_part_ + place; }

  std::unique_ptr<PartJob> job(int64_t place, const OpenPart& part, int) const override {
    if (descriptions_) descriptions_[place] = described(part);
    return verify_ ? std::make_unique<Verification>(stream_.models, part) : nullptr;
  }

  const int64_t first_part_;
  bpk_part* const descriptions_;
  const bool verify_;
};

}  // namespace

std::unique_ptr<bpk_read> region_read(bpk_stream& stream, Selection selection) {
  return std::make_unique<RegionRead>(stream, std::move(selection));
}

std::unique_ptr<bpk_read> many_read(bpk_stream& stream, Selections selections, Budget budget) {
  Visits visits(stream.header, selections, budget);
  return std::make_unique<ManyRead>(stream, std::move(selections), std::move(visits));
}

std::unique_ptr<bpk_read> inspection(bpk_stream& stream, int64_t first, int64_t count,
                                     bpk_part* parts, bool verify) {
  require(first >= 0 && count >= 0 && count <= stream.all_parts - first, "there are no such parts");
  return std::make_unique<Inspection>(stream, first, count, parts, verify);
}

}  // namespace bpk
