#include "encode/part_encoder.hpp"

#include "format/part.hpp"

namespace bpk {
namespace {

// Axes out of order decode slower, so they must be clearly smaller.
constexpr double kOtherAxesShare = 0.99;

std::vector<uint64_t> kept_in(const WriteOptions& options) {
  const Header& header = options.header;
  std::vector<Number> keep = options.keep;
  // A cell that decoded to the fill value would look missing once the array is filled.
  if (header.fill && header.type().is_finite(*header.fill))
    keep.push_back(from_pattern(*header.fill, header.type()));
  return kept_patterns(keep, header.type());
}

// A part on the four axes, and its statistics.
struct ArrangedPart {
  ArrangedPart(const WriteOptions& options, const Input& part, const AxisMap& axes,
               Workers& workers)
      : values(part.values.arranged(axes, workers)),
        mask(part.mask.arranged(axes, workers)),
        statistics(options.header.type(), values, mask.as<const uint8_t>(),
                   options.header.fill.value_or(0), kept_in(options), workers) {}

  const Array<const void> values, mask;
  PartStatistics statistics;
};

// No less than a stored part takes.
int64_t stored_size(const Header& header, int64_t cells) {
  int64_t size = 10;
  for (int64_t block : stored_block_sizes(header, cells)) size += block + 4;
  return size;
}

BlockLimit block_limit(const WriteOptions& options, const AxisMap& axes) {
  if (!options.block_shape || options.block_shape->empty()) return {};
  Shape lengths = *options.block_shape;
  for (size_t axis = 0; axis < lengths.size(); ++axis)
    lengths[axis] = std::min(lengths[axis], axes.part_shape[axis]);
  return axes.merged(lengths);
}

}  // namespace

EncodedPart encode_part(const WriteOptions& options, int64_t number, const Input& part,
                        const Goal& goal, Workers& workers, const Progress& progress) {
  const Header& header = options.header;
  const int64_t cells = cell_count(part.values.shape);
  const auto encode = [&](const Effort& effort, const ValueCoder* coder, const AxisMap& axes,
                          const Progress& stretch) {
    ArrangedPart arranged(options, part, axes, workers);
    const Assembler assembler{header, number, axes,    arranged.statistics,
                              effort, coder,  workers, stretch};
    EncodedPart encoded =
        encode_to_goal(assembler, goal, block_limit(options, axes), header.rewritable);
    // Coded parts allow region reads by block, so they may take a little more than stored ones.
    if (encoded.size() <= stored_size(header, cells) + cells * header.type().size / 4000)
      return encoded;
    encoded = {};
    return store_part(header, number, part, workers);
  };

  const ValueCoder* coder = options.coder ? &options.coder : nullptr;
  const AxisMap usual = choose_axis_map(part.values.shape);
  if (!options.effort->thorough) return encode(*options.effort, coder, usual, progress);

  AxisMap chosen = usual;
  EncodedPart rival = encode(kDefaultEffort, nullptr, usual, progress.standing());
  const double clearly_smaller = kOtherAxesShare * double(rival.size());
  for (const AxisMap& axes : other_axis_maps(usual)) {
    EncodedPart other = encode(kDefaultEffort, nullptr, axes, progress.standing());
    if (other.size() < rival.size() && double(other.size()) < clearly_smaller)
      rival = std::move(other), chosen = axes;
  }
  progress.report(0.1);
  EncodedPart refined = encode(*options.effort, coder, chosen, progress.between(0.1, 0.95));
  if (options.model_named) rival = encode(kDefaultEffort, coder, usual, progress.standing());
  return std::move(refined.size() < rival.size() ? refined : rival);
}

EncodedPart store_part(const Header& header, int64_t number, const Input& part, Workers& workers) {
  const int size = header.type().size, pitch = stored_cell_bytes(header);
  const int64_t cells = cell_count(part.values.shape);
  Bytes payload(addressable((cells * pitch + 1) / 2 * 2));
  part.values.copy_to(payload.data(), pitch, workers);
  if (part.mask.data) {
    part.mask.copy_to(payload.data() + size, pitch, workers);
    for (int64_t at = 0; at < cells; ++at)
      if (uint8_t* cell = payload.data() + at * pitch; cell[size])
        std::memcpy(cell, &*header.fill, size_t(size)), cell[size] = 1;
  }
  Bytes frame = stored_frame(header, number, cells, payload);
  return {std::move(frame), std::move(payload)};
}

Extent measure_part(const WriteOptions& options, const Input& part, const AxisMap& axes,
                    Workers& workers) {
  ArrangedPart arranged(options, part, axes, workers);
  return Extent::of(arranged.statistics);
}

}  // namespace bpk
