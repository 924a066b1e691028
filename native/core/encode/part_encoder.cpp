#include "encode/part_encoder.hpp"

#include "decode/box_decoder.hpp"
#include "encode/error_tally.hpp"
#include "encode/fills.hpp"
#include "encode/lossless_rival.hpp"
#include "encode/read_layout.hpp"
#include "encode/repetition.hpp"

namespace bpk {
namespace {

// Axes out of order decode slower, so they must be clearly smaller.
constexpr double kOtherAxesShare = 0.99;
// Of the bound. Few distinct cells are often biased by chance, and less so on a finer lattice.
constexpr double kRepeatedShares[] = {1, 0.9, 0.8, 0.65, 0.5, 0.3, 0.1, 0};

// A small part stays in version 1 of the format, which older readers know, if that costs nothing,
// or without loss only a few bytes.
constexpr int64_t kSmallPartBytes = 2000, kSmallPartCells = 1 << 20, kBytesForVersion = 100;

constexpr int64_t kLosslessTrialShare = 16;

uint64_t fill_of(const Header& header, int64_t number) {
  return header.place_of(number).component ? header.imaginary_fill : header.fill.value_or(0);
}

std::vector<uint64_t> kept_in(const WriteOptions& options, int64_t number,
                              const std::vector<Number>& thresholds) {
  const Header& header = options.header;
  std::vector<Number> keep = options.keep;
  // A cell that decoded to the fill value would look missing once the array is filled.
  if (header.fill && header.type().is_finite(fill_of(header, number)))
    keep.push_back(from_pattern(fill_of(header, number), header.type()));
  if (is_time(header.dtype)) keep.push_back(INT64_MIN);
  keep.insert(keep.end(), thresholds.begin(), thresholds.end());
  return kept_patterns(keep, header.type());
}

// A part on the four axes, and its statistics.
struct ArrangedPart {
  ArrangedPart(const WriteOptions& options, int64_t number, const Input& part, const AxisMap& axes,
               bool is_lossy, Workers& workers)
      : thresholds(is_lossy ? options.thresholds : std::vector<Number>()),
        values(part.values.arranged(axes, workers)),
        mask(part.mask.arranged(axes, workers)),
        statistics(options.header.type(), values, mask.as<const uint8_t>(),
                   fill_of(options.header, number), kept_in(options, number, thresholds), workers,
                   part.foreign.moved_to(values.device).arranged(axes, workers).as<const uint8_t>(),
                   thresholds) {
    if (is_lossy && part.exact.data)
      keep_exact(part.exact.arranged(axes, workers).as<const uint8_t>());
  }

  void keep_exact(Cells<const uint8_t> flags) {
    std::vector<Index> cells;
    each_row(flags.shape, [&](int64_t b, int64_t z, int64_t y) {
      const uint8_t* row = flags.row(b, z, y);
      if (!std::memchr(row, 1, size_t(flags.shape[kX]))) return;
      for (int64_t x = 0; x < flags.shape[kX]; ++x)
        if (row[x] && statistics.is_ordinary({b, z, y, x})) cells.push_back({b, z, y, x});
    });
    if (!cells.empty()) statistics.mark_spikes(cells);
  }

  const std::vector<Number> thresholds;
  const Array<const void> values, mask;
  PartStatistics statistics;
};

// No less than a stored part takes.
int64_t stored_size(const Header& header, int64_t cells) {
  int64_t size = 10;
  for (int64_t block : stored_block_sizes(header, cells)) size += block + 4;
  return size;
}

// What a part decodes to, on its four axes.
Array<void> decoded(const EncodedPart& part, Header header, int64_t number, Workers& workers) {
  header.version = kFormatVersion;
  const OpenPart open(part.frame, 0, header, number,
                      Allowance({INT64_MAX}, int64_t(part.frame.size())));
  const Extract extract;
  const Index shape = open.coded->axes.shape();
  const auto cells = Array<void>::empty(shape, header.type().size);
  decode_box(LoadedPart(open, {extract, part.payload, true}, Models(Bytes())), whole(shape), cells,
             {}, {}, workers, {});
  return cells;
}

// With how many ordinary cells there are. Each counts as often as it occurs.
std::pair<ErrorTally, int64_t> tally_errors(const PartStatistics& statistics,
                                            Cells<const void> decoded,
                                            const std::array<std::vector<int32_t>, 4>& weights,
                                            const Goal& goal, Workers& workers) {
  const CellType type = statistics.type;
  const ErrorTally none(goal, statistics.empty() ? 0 : statistics.magnitude().to_double());
  // The sums decide bytes, so the pieces must not depend on the threads.
  const std::vector<Box> pieces = split(whole(decoded.shape), {1, 1, 1, 1}, kTaskCells / 4);
  std::vector<std::pair<ErrorTally, int64_t>> found(pieces.size(), {none, 0});
  workers.each(int64_t(pieces.size()), [&](int64_t number) {
    const Box& piece = pieces[size_t(number)];
    ErrorTally tally = none;
    int64_t count = 0;
    const auto scan = [&](auto word, auto value_and_error) {
      using Word = decltype(word);
      const auto values = statistics.values.as<const Word>().window(piece),
                 results = decoded.as<const Word>().window(piece);
      const Holes holes = statistics.skipped().window(piece);
      const auto weight_at = [&](int axis, int64_t index) {
        return weights[size_t(axis)][size_t(piece.start[axis] + index)];
      };
      each_row(values.shape, [&](int64_t b, int64_t z, int64_t y) {
        const Word *row = values.row(b, z, y), *got = results.row(b, z, y);
        const uint8_t* hidden = holes.row(b, z, y);
        const int32_t outer = weight_at(kBatch, b) * weight_at(kZ, z) * weight_at(kY, y);
        for (int64_t x = 0; x < values.shape[kX]; ++x) {
          if (hidden && hidden[x]) continue;
          const auto [value, error] = value_and_error(row[x], got[x]);
          tally.add(value, error, outer * weight_at(kX, x)), ++count;
        }
      });
    };
    const auto of_reals = [](double value, double got) { return std::pair(value, got - value); };
    const auto of_patterns = [type](uint64_t value, uint64_t got) {
      return std::pair(type.to_double(value), error_between(value, got, type));
    };
    const bool is_real = type.kind == 'f';
    type.size == 1   ? scan(uint8_t(), of_patterns)
    : type.size == 2 ? scan(uint16_t(), of_patterns)
    : type.size == 4 ? (is_real ? scan(float(), of_reals) : scan(uint32_t(), of_patterns))
                     : (is_real ? scan(double(), of_reals) : scan(uint64_t(), of_patterns));
    found[size_t(number)] = {tally, count};
  });
  std::pair<ErrorTally, int64_t> all{none, 0};
  for (const auto& [tally, count] : found) all.first.add(tally), all.second += count;
  return all;
}

class PartEncoder {
 public:
  PartEncoder(const WriteOptions& options, int64_t number, Workers& workers)
      : options_(options), header_(options.header), number_(number), workers_(workers) {}

  // The distinct cells alone. Their errors count as often as they occur.
  EncodedPart repeated(const Repetition& repetition, const Input& whole, const Goal& goal,
                       const Progress& progress) const {
    const Input& part = repetition.distinct();
    const PartLayout layout = layout_of(part, goal, progress);
    const AxisMap& axes = layout.axes;
    const Effort& effort = options_.effort->thorough ? kDefaultEffort : *options_.effort;
    const auto weights = repetition.multiplicities(axes);
    for (const double* share = kRepeatedShares;; ++share) {
      // A rewritable lattice cannot be made finer.
      const Goal tighter = goal.scaled(
          (header_.rewritable || options_.nested) && share != kRepeatedShares ? 0 : *share);
      ArrangedPart arranged(options_, number_, part, axes, tighter.bound, workers_);
      EncodedPart encoded = run(arranged, layout, effort, nullptr, tighter, progress);
      CodedPart& coded = *encoded.coded;
      coded.repeats = repetition.repeats(), encoded.reframe(header_, number_);
      if (!goal.bound) return encoded;

      const Array<void> result = decoded(encoded, header_, number_, workers_);
      // Afresh, since coding may have made a class of cells that have errors.
      ArrangedPart fresh(options_, number_, part, axes, true, workers_);
      PartStatistics& statistics = fresh.statistics;
      mark_fills(statistics, 0);
      const auto [tally, distinct] = tally_errors(statistics, result, weights, goal, workers_);
      if (!tally.holds()) continue;
      // Cells of a class, which are exact, are taken to occur as often as the others.
      const int64_t counted =
          distinct ? int64_t(tally.cells() * double(statistics.counted()) / double(distinct)) : 0;
      coded.errors = measured_errors(tally.findings(), counted);
      encoded.reframe(header_, number_);
      if (share == kRepeatedShares) return encoded;
      // A tighter goal may have cost more than the repeats save.
      EncodedPart plain = whole_part(whole, goal, progress.between(1, 1));
      return std::move(plain.size() < encoded.size() ? plain : encoded);
    }
  }

  EncodedPart whole_part(const Input& part, const Goal& goal, const Progress& progress) const {
    const ValueCoder* coder = options_.coder ? &options_.coder : nullptr;
    const auto encode = [&](const Effort& effort, const ValueCoder* its, const PartLayout& layout,
                            const Progress& stretch) {
      ArrangedPart arranged(options_, number_, part, layout.axes, goal.bound, workers_);
      return run(arranged, layout, effort, its, goal, stretch);
    };
    const PartLayout usual = layout_of(part, goal, progress);
    if (!options_.effort->thorough) return encode(*options_.effort, coder, usual, progress);

    PartLayout chosen = usual;
    EncodedPart rival = encode(kDefaultEffort, nullptr, usual, progress.standing());
    const double clearly_smaller = kOtherAxesShare * double(rival.size());
    for (const AxisMap& axes : other_axis_maps(usual.axes)) {
      if (options_.read_shape) break;
      const PartLayout layout = plain_layout(axes, options_.block_shape);
      EncodedPart other = encode(kDefaultEffort, nullptr, layout, progress.standing());
      if (other.size() < rival.size() && double(other.size()) < clearly_smaller)
        rival = std::move(other), chosen = layout;
    }
    progress.report(0.1);
    EncodedPart refined = encode(*options_.effort, coder, chosen, progress.between(0.1, 0.95));
    if (options_.model_named) rival = encode(kDefaultEffort, coder, usual, progress.standing());
    return std::move(refined.size() < rival.size() ? refined : rival);
  }

  bool is_clearly_below_lossless(const Input& part, const Goal& goal, int64_t size) const {
    const int64_t cells = cell_count(part.values.shape);
    if (cells < kLosslessTrialShare * kAlwaysRivalled) return false;
    const Input box = part.window(middle_box(part.values.shape, cells / kLosslessTrialShare));
    const AxisMap axes = choose_axis_map(box.values.shape);
    const auto size_at = [&](const Goal& its) {
      ArrangedPart arranged(options_, number_, box, axes, its.bound, workers_);
      return run(arranged, plain_layout(axes, options_.block_shape), kFastEffort, nullptr, its, {})
          .size();
    };
    const int64_t exact = size_at({});
    if (3 * exact > size + kSmallPartBytes) return true;
    // A box that has its share of the bytes may also show what the bound gains.
    return goal.bound && kLosslessTrialShare * exact > size && 4 * exact > 5 * size_at(goal);
  }

 private:
  PartLayout layout_of(const Input& part, const Goal& goal, const Progress& progress) const {
    if (!options_.read_shape)
      return plain_layout(choose_axis_map(part.values.shape), options_.block_shape);
    const Effort& effort = options_.effort->thorough ? kDefaultEffort : *options_.effort;
    const auto trial = [&](const Input& box, const PartLayout& layout) {
      ArrangedPart arranged(options_, number_, box, layout.axes, goal.bound, workers_);
      return run(arranged, layout, effort, nullptr, goal, progress.standing());
    };
    const bool wavelets = effort.search && goal.bound && !header_.rewritable;
    return layout_for_reads(part, *options_.read_shape, options_.block_shape, wavelets, trial);
  }

  EncodedPart run(ArrangedPart& arranged, const PartLayout& layout, Effort effort,
                  const ValueCoder* coder, const Goal& goal, const Progress& progress) const {
    effort.quick_blocks = bool(layout.limit);
    const Assembler assembler{header_, number_, layout.axes, arranged.statistics,
                              effort,  coder,   workers_,    progress};
    return encode_to_goal(assembler, goal, layout.limit, layout.pyramid, options_);
  }

  const WriteOptions& options_;
  const Header& header_;
  const int64_t number_;
  Workers& workers_;
};

}  // namespace

EncodedPart encode_part(const WriteOptions& options, int64_t number, const Input& given,
                        const Goal& goal, Workers& workers, const Progress& progress) {
  const Input part = given.moved_to(place_for(given.values.device, cell_count(given.values.shape)));
  const PartEncoder encoder(options, number, workers);
  const std::optional<Repetition> repetition =
      options.model_named || part.exact.data ? std::nullopt : Repetition::find(part, workers);
  const auto encode = [&](const Goal& its, const Progress& stretch) {
    return repetition && its.version > 1 ? encoder.repeated(*repetition, part, its, stretch)
                                         : encoder.whole_part(part, its, stretch);
  };
  Attempt best = encode(goal, progress);
  // With tiny blocks, the index decides.
  const bool is_mostly_index = options.block_shape && 2 * best->payload_size() < best->size();
  const bool doubtful = best->may_lose_to_lossless ||
                        (goal.bound && (!options.thresholds.empty() || is_mostly_index));
  if (goal.pinned && doubtful &&
      !encoder.is_clearly_below_lossless(part, best->coded->grid.words() > 1 ? Goal() : goal,
                                         best->size())) {
    const MeasuredErrors errors{best->coded->errors.cells};
    EncodedPart exact = encode({}, progress.between(1, 1));
    exact.coded->errors = errors, exact.reframe(options.header, number);
    keep_smaller(best, std::move(exact));
  }
  const Header& header = options.header;
  const int64_t cells = cell_count(part.values.shape);
  if (best->coded->least_version() > header.least_version_without_overviews() &&
      best->size() < kSmallPartBytes && cells <= kSmallPartCells && header.mode != BPK_MAX_BYTES) {
    Goal older = goal;
    older.version = 1;
    EncodedPart plain = encode(older, progress.between(1, 1));
    if (plain.size() <= best->size() + (goal.bound ? 0 : kBytesForVersion)) best = std::move(plain);
  }
  // Coded parts allow region reads by block, so they may take a little more than stored ones.
  if (best->size() <= stored_size(header, cells) + cells * header.type().size / 4000)
    return std::move(*best);
  best.reset();
  return store_part(header, number, part, workers);
}

bool is_clearly_below_lossless(const WriteOptions& options, int64_t number, const Input& part,
                               int64_t size, Workers& workers) {
  return PartEncoder(options, number, workers).is_clearly_below_lossless(part, {}, size);
}

EncodedPart store_part(const Header& header, int64_t number, const Input& part, Workers& workers) {
  const int size = header.type().size, pitch = stored_cell_bytes(header);
  const int64_t cells = cell_count(part.values.shape);
  Bytes payload(addressable((cells * pitch + 1) / 2 * 2));
  part.values.copy_to(payload.data(), pitch, workers);
  if (part.mask.data) {
    part.mask.copy_to(payload.data() + size, pitch, workers);
    const uint64_t fill = fill_of(header, number);
    for (int64_t at = 0; at < cells; ++at)
      if (uint8_t* cell = payload.data() + at * pitch; cell[size])
        std::memcpy(cell, &fill, size_t(size)), cell[size] = 1;
  }
  Bytes frame = stored_frame(header, number, cells, payload);
  return {std::move(frame), std::move(payload)};
}

Extent measure_part(const WriteOptions& options, int64_t number, const Input& part,
                    const AxisMap& axes, Workers& workers) {
  ArrangedPart arranged(options, number, part, axes, true, workers);
  return Extent::of(arranged.statistics);
}

}  // namespace bpk
