#include "decode/reads.hpp"

namespace bpk {
namespace {

class RegionRead : public bpk_read {
 public:
  RegionRead(bpk_stream& stream, Selection selection)
      : bpk_read(stream, selection.parts(stream.header)), selection_(std::move(selection)) {}

 private:
  int64_t part_number(int64_t place) const override {
    return selection_.part_number(stream_.header, place);
  }

  std::unique_ptr<PartJob> job(int64_t place, const OpenPart& part, int threads) const override {
    const Selection share = selection_.share(stream_.header, place);
    if (!part.coded) return part.is_empty ? nullptr : stored_part_job(stream_, part, share);
    const bool is_direct = part.coded->repeats.empty() && !part.coded->transparent();
    return (is_direct ? coded_part_job : spreading_job)(stream_, part, share, threads);
  }

  const Selection selection_;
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

std::unique_ptr<bpk_read> inspection(bpk_stream& stream, int64_t first, int64_t count,
                                     bpk_part* parts, bool verify) {
  require(first >= 0 && count >= 0 && count <= stream.parts - first, "there are no such parts");
  return std::make_unique<Inspection>(stream, first, count, parts, verify);
}

}  // namespace bpk
