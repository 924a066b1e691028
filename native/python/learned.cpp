// Lends a part's bands to the learned coder. Python decides, and the cells never leave the core.
#include "learned.hpp"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include "encode/arithmetic.hpp"
#include "program/model.hpp"
#include "program/models.hpp"

namespace bpk {
namespace {

using Payload = std::vector<uint16_t>;
using Changes = std::array<std::tuple<int64_t, Numbers>, kBandKinds>;  // steps and amounts

// One of the part's bands, as a model would code it.
struct ModelBand {
  size_t number;
  Band band;  // with its predictor
  bool noise;
  int64_t tabled_size;
  BatchWeights batch_weights{};
};

struct CodedBand {
  ModelBand source;
  std::vector<BlockRecord> index;
  Payload payload;
};

ParameterChanges changes_of(const Changes& changes, int kind) {
  return {std::get<0>(changes[kind]), std::get<1>(changes[kind])};
}

int64_t words_of(const Layer& layer, size_t band) {
  int64_t words = 0;
  for (const BlockRecord* it = layer.rows(band); it != layer.rows(band + 1); ++it)
    words += it->words;
  return words;
}

// In a descriptor and a payload together.
int64_t size_of(const Layer& layer) {
  Writer writer;
  (layer.use ? layer.use->name : ModelName()).write(writer), layer.write(writer);
  return int64_t(writer.data.size()) + layer.payload_size();
}

// Only decoding shows that a program gives one answer for all the slots of a symbol.
bool decodes_again(const Program& program, const CodedBand& coded, const BandInput& input,
                   int64_t block, const Payload& words) {
  const Band& band = coded.source.band;
  const Box box = band.blocks.box(band.blocks.origin(block));
  const Cells<const int32_t> values = input.values.window(box);
  const Cells<const uint8_t> skipped = input.skipped.window(box);
  const auto decoded = Array<int32_t>::empty(box.shape());
  try {
    program.decode_blocks(band, coded.source.batch_weights,
                          reinterpret_cast<const uint8_t*>(words.data()), 2 * int64_t(words.size()),
                          coded.index.data(), box.start, skipped, {}, decoded);
  } catch (const Error& error) {
    if (error.status != BPK_CORRUPT) throw;
    return false;
  }
  bool same = true;
  each_row(box.shape(), [&](int64_t b, int64_t z, int64_t y) {
    const int32_t *found = decoded.row(b, z, y), *wanted = values.row(b, z, y);
    const uint8_t* hidden = skipped.row(b, z, y);
    for (int64_t x = 0; x < decoded.shape[kX]; ++x)
      same &= found[x] == wanted[x] || (hidden && hidden[x]);
  });
  return same;
}

// What one call of the hook may use.
struct Loan {
  const std::vector<BandInput>& inputs;
  const Layer& tabled;
  const BlockLimit& block_limit;
  const Effort& effort;
  Workers& workers;
  const Progress& progress;
  std::exception_ptr cancellation = nullptr;

  // Python has no class for a cancellation, so it is kept here while Python unwinds.
  template <class Work>
  void cancellable(Work work) {
    try {
      work();
    } catch (const Error& error) {
      if (error.status == BPK_CANCELLED) cancellation = std::current_exception();
      throw;
    }
  }

  const BandInput& input_of(const ModelBand& it) const {
    require(it.number < inputs.size() && inputs[it.number].values.shape == it.band.blocks.shape,
            "the band is another part's");
    return inputs[it.number];
  }
};

// A traceback may keep it after the call, when it refuses all work.
struct PartBands {
  Loan* open_loan;

  Loan& loan() const {
    require(open_loan, "the part has been encoded already");
    return *open_loan;
  }
};

std::vector<ModelBand> list_bands(const PartBands& part) {
  const Loan& loan = part.loan();
  std::vector<ModelBand> bands;
  for (size_t number = 0; number < loan.inputs.size(); ++number)
    bands.push_back({number, loan.tabled.bands[number], loan.inputs[number].noise,
                     2 * words_of(loan.tabled, number)});
  return bands;
}

// The observer's rows for up to `blocks` of the band's blocks, each with `seed` plus its number.
nb::bytes observe(const PartBands& part, const ModelBand& it, const Program& observer,
                  int64_t blocks, uint32_t seed) {
  const Loan& loan = part.loan();
  const BandInput& input = loan.input_of(it);
  require(observer.row_count > program_words::kResidual, "not an observer");
  std::vector<int32_t> rows;
  {
    Unlocked unlocked;
    const auto observe_block = [&](int64_t block) {
      return observer.observe_block(it.band, it.batch_weights, input.values, input.skipped, block,
                                    seed + uint32_t(block));
    };
    for (const auto& some :
         loan.workers.map(spread_places(blocks, it.band.block_count()), observe_block))
      rows.insert(rows.end(), some.begin(), some.end());
  }
  return as_bytes(rows);
}

// It reports the stretch from `start` to the hook's end.
std::vector<CodedBand> encode(const PartBands& part, const std::vector<ModelBand>& bands,
                              const Model& model, const Changes& changes,
                              std::array<int64_t, 2> state_rule, double start) {
  struct Job {
    size_t band;
    int64_t block;
  };
  Loan& loan = part.loan();
  Unlocked unlocked;
  std::vector<CodedBand> coded;
  std::vector<std::shared_ptr<const Program>> programs;
  std::vector<Job> jobs;
  for (const ModelBand& it : bands) {
    require(it.band.span() <= INT32_MAX, "a band is too wide for a model");
    const int kind = kind_of(it.band.geometry());
    for (int64_t block = 0; block < it.band.block_count(); ++block)
      jobs.push_back({coded.size(), block});
    programs.push_back(model.load(kind, changes_of(changes, kind)));
    coded.push_back({it, std::vector<BlockRecord>(addressable(it.band.block_count())), {}});
  }
  const auto encode_block = [&](const Job& job) {
    CodedBand& band = coded[job.band];
    const BandInput& input = loan.input_of(band.source);
    const Program& program = *programs[job.band];
    Payload words = program.encode_blocks(
        band.source.band, band.source.batch_weights, {state_rule[0], state_rule[1]}, input.values,
        input.skipped, job.block, job.block + 1, band.index.data());
    require(decodes_again(program, band, input, job.block, words),
            "the model's program does not decode what it encodes: "
            "all the slots from a symbol's start to its end must give that same symbol");
    return words;
  };
  loan.cancellable([&] {
    const Job* job = jobs.data();
    for (const Payload& words :
         loan.workers.map(jobs, encode_block, loan.progress.between(start, 1))) {
      Payload& payload = coded[job++->band].payload;
      payload.insert(payload.end(), words.begin(), words.end());
    }
  });
  return coded;
}

// The whole layer, with tables that are fitted to the other bands alone.
CodedLayer beside_tables(const PartBands& part, const std::vector<const CodedBand*>& coded,
                         const Model& model, int origin, const Changes& changes) {
  const Loan& loan = part.loan();
  require(!coded.empty() && origin > ModelName::kTables && origin <= ModelName::kEmbedded,
          "a model must code something");
  Unlocked unlocked;
  ModelUse use{{ModelName::Origin(origin), model.fingerprint()}, 1, {}, {}};
  use.bands.resize(loan.inputs.size());
  for (int kind = 0; kind < kBandKinds; ++kind) use.changes[kind] = changes_of(changes, kind);
  std::vector<BandInput> others = loan.inputs;
  std::vector<const CodedBand*> by_number(others.size());
  for (const CodedBand* it : coded) {
    const ModelBand& source = it->source;
    const Geometry geometry = loan.input_of(source).band.geometry();
    others[source.number].band = Band(geometry, 0, 0), by_number[source.number] = it;
    use.bands[source.number] = source.batch_weights;
    use.batches = int(source.band.blocks.tile[kBatch]);
  }
  const CodedLayer rest = code_layer(others, loan.effort, loan.workers);

  std::vector<Band> bands = rest.layer.bands;
  for (const CodedBand* it : coded) bands[it->source.number] = it->source.band;
  CodedLayer mixed{Layer(std::move(bands)), {}};
  mixed.layer.tables = rest.layer.tables, mixed.layer.use = std::move(use);
  Payload tabled_words;
  for (const Payload& piece : rest.payload)
    tabled_words.insert(tabled_words.end(), piece.begin(), piece.end());
  const uint16_t* next = tabled_words.data();
  for (size_t number = 0; number < by_number.size(); ++number) {
    if (const CodedBand* it = by_number[number]) {
      std::copy(it->index.begin(), it->index.end(), mixed.layer.rows(number));
      mixed.payload.push_back(it->payload);
    } else {
      std::copy(rest.layer.rows(number), rest.layer.rows(number + 1), mixed.layer.rows(number));
      const uint16_t* first = next;
      mixed.payload.emplace_back(first, next += words_of(rest.layer, number));
    }
  }
  int64_t start = 0;
  for (BlockRecord& it : mixed.layer.index) it.start = start, start += 2 * it.words;
  return mixed;
}

void bind_bands(nb::module_& m) {
  using It = const ModelBand&;
  nb::class_<ModelBand>(m, "ModelBand")
      .def_ro("number", &ModelBand::number)
      .def_ro("noise", &ModelBand::noise)
      .def_ro("tabled_size", &ModelBand::tabled_size)
      .def_prop_ro("shape", [](It it) { return it.band.blocks.shape; })
      .def_prop_ro("cells", [](It it) { return cell_count(it.band.blocks.shape); })
      .def_prop_ro("blocks", [](It it) { return it.band.block_count(); })
      .def_prop_ro("span", [](It it) { return it.band.span(); })
      .def_prop_ro("kind", [](It it) { return kind_of(it.band.geometry()); })
      .def_prop_ro("steps", [](It it) { return it.band.geometry().schedule().steps; })
      .def("with_batches", [](ModelBand it, int batches, BatchWeights weights) {
        require(batches >= 1 && batches <= kMaxBatches, "too many batches");
        Index block = it.band.blocks.tile;
        block[kBatch] = batches;
        it.band.blocks = Tiling(it.band.blocks.shape, block), it.batch_weights = weights;
        return it;
      });
  nb::class_<CodedBand>(m, "CodedBand")
      .def_prop_ro("size", [](const CodedBand& it) { return 2 * it.payload.size(); })
      .def("hold_to_work", [](const CodedBand& it, const Model& model) {
        hold_to_work(it.source.band, it.index.data(), model);
      });
  nb::class_<CodedLayer>(m, "CodedLayer").def_prop_ro("size", [](const CodedLayer& it) {
    return size_of(it.layer);
  });
}

}  // namespace

ValueCoder value_coder_of(nb::handle coder) {
  return [coder](const std::vector<BandInput>& inputs, CodedLayer tabled,
                 const BlockLimit& block_limit, const Effort& effort, Workers& workers,
                 const Progress& progress) {
    Locked locked;
    Loan loan{inputs, tabled.layer, block_limit, effort, workers, progress};
    const auto part = std::make_shared<PartBands>(PartBands{&loan});
    nb::object better;
    try {
      better = call_python(nb::borrow(coder), part);
    } catch (...) {
      part->open_loan = nullptr;
      if (loan.cancellation) std::rethrow_exception(loan.cancellation);
      throw;
    }
    part->open_loan = nullptr;
    return std::move(better.is_none() ? tabled : nb::cast<CodedLayer&>(better));
  };
}

void bind_learned(nb::module_& m) {
  using It = const PartBands&;
  bind_bands(m);
  nb::class_<PartBands>(m, "PartBands")
      .def_prop_ro("thorough", [](It it) { return it.loan().effort.thorough; })
      .def_prop_ro("tabled_size", [](It it) { return size_of(it.loan().tabled); })
      .def_prop_ro("max_batches",
                   [](It it) {
                     const BlockLimit& limit = it.loan().block_limit;
                     return std::min<int64_t>(kMaxBatches, limit ? (*limit)[kBatch] : kMaxBatches);
                   })
      .def("report",
           [](It it, double fraction) {
             Loan& loan = it.loan();
             Unlocked unlocked;
             loan.cancellable([&] { loan.progress.report(fraction); });
           })
      .def("bands", list_bands)
      .def("observe", observe)
      .def("encode", encode)
      .def("beside_tables", beside_tables);
}

}  // namespace bpk
