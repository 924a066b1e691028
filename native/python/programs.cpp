// Python bindings for programs, the blocks that they code, and training.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include "binding.hpp"
#include "kernels/kernels.hpp"
#include "program/model.hpp"
#include "program/unroll.hpp"
#include "program/verified_program.hpp"
#include "side_kernels.hpp"

namespace bpk {
namespace {

using namespace program_words;

ByteSpan span_of(const nb::bytes& bytes) { return {bytes.data(), int64_t(bytes.size())}; }

// These take any serialised program within the verifier's default limits.
void bind_compiler(nb::module_& m) {
  nb::class_<ir::Compiled>(m, "CompiledProgram")
      .def(
          "__init__",
          [](ir::Compiled* compiled, nb::bytes program, int lane_inputs, int late_input) {
            const ir::Graph graph = ir::Graph::read(span_of(program));
            new (compiled) auto(ir::compile(graph, ir::verify(graph, {}), lane_inputs, late_input));
          },
          "program"_a, "lane_inputs"_a, "late_input"_a = -1)
      .def_prop_ro("outputs", [](const ir::Compiled& it) { return it.code.outputs.size(); })
      .def("load", &ir::Compiled::load);
  // Returns the codes of each node's operation and type, its sources and its number; and the
  // outputs.
  m.def("unroll_program", [](nb::bytes program) {
    const ir::Graph graph = ir::Graph::read(span_of(program));
    const ir::Unrolled unrolled = ir::unroll(graph, ir::verify(graph, {}));
    nb::list nodes;
    for (const auto& [op, type, sources, number] : unrolled.nodes)
      nodes.append(nb::make_tuple(int(op), int(type),
                                  std::vector<int>(sources.begin(), sources.end()), number));
    return nb::make_tuple(nodes, unrolled.outputs);
  });
}

void bind_models(nb::module_& m) {
  nb::class_<Model>(m, "Model")
      .def("__init__", [](Model* model, nb::bytes file) { new (model) Model(span_of(file)); })
      .def_prop_ro("fingerprint", [](const Model& it) { return hexadecimal(it.fingerprint()); })
      .def_prop_ro("is_network", [](const Model& it) { return it.program().is_network(); })
      .def_prop_ro("program_bytes",
                   [](const Model& it) { return as_bytes(it.program_bytes().copy()); })
      .def_prop_ro("work", [](const Model& it) { return it.program().work(); })
      .def("parameters", [](const Model& it, int kind) { return it.parameters(kind); })
      .def("load", [](const Model& it, int kind) { return it.load(kind, {}); });
}

struct ProgramBand {
  Band band;
  std::shared_ptr<const Program> program;
  BatchWeights weights;
};

void bind_runnables(nb::module_& m) {
  nb::class_<Program>(m, "Program");
  m.def("load_network",
        [](Flat<const int32_t> parameters, Flat<const int32_t> logistic, Flat<const int32_t> bins) {
          return kernels().load_network(sized(parameters, NetworkShape::kParameters),
                                        sized(logistic, NetworkShape::kLogisticEntries),
                                        sized(bins, NetworkShape::kBins));
        });
  m.def("run_lanes", [](const Program& program, Flat<const int32_t> inputs, Flat<int32_t> out) {
    require(inputs.ndim() == 2, "not rows");
    for (int input : program.inputs) require(size_t(input) < inputs.shape(0), "too few inputs");
    Unlocked unlocked;
    const int64_t count = inputs.shape(1);
    program.run_lanes(inputs.data(), count, sized(out, count * program.outputs.size()));
  });
}

void bind_blocks(nb::module_& m) {
  nb::class_<ProgramBand>(m, "ProgramBand")
      .def("__init__", [](ProgramBand* learned, const Band& band,
                          std::shared_ptr<const Program> program, BatchWeights weights) {
        require(program->row_count >= kResidual && program->outputs.size() >= kOutputs &&
                    band.span() < 1u << 31,
                "not a coding program");
        for (int input : program->inputs) require(input <= kResidual, "too many inputs");
        new (learned) ProgramBand{band, program, weights};
      });
  m.def(
      "decode_program_blocks",
      [](const ProgramBand& learned, Flat<const uint8_t> payload, Flat<const int64_t> index,
         Index start, Window<int32_t> out, int32_t step, int32_t bias,
         Maybe<Window<const uint8_t>> holes) {
        const Tiling& blocks = learned.band.blocks;
        const auto cells = rows<int32_t>(out);
        require_inside(start, cells.shape, blocks.shape);
        Unlocked unlocked;
        learned.program->decode_blocks(
            learned.band, learned.weights, payload.data(), payload.size(),
            reinterpret_cast<const BlockRecord*>(sized(index, 4 * blocks.size())), start,
            rows(holes, cells.shape), {step, bias}, cells);
      },
      "band"_a, "payload"_a, "index"_a, "start"_a, "out"_a.noconvert(), "step"_a, "bias"_a,
      "holes"_a.none());
  m.def(
      "encode_program_blocks",
      [](const ProgramBand& learned, std::array<int64_t, 2> rule, Window<const int32_t> values,
         Maybe<Window<const uint8_t>> holes, int64_t first, int64_t stop, Flat<int64_t> index) {
        const Tiling& blocks = learned.band.blocks;
        require(first >= 0 && stop <= blocks.size(), "blocks out of range");
        return as_bytes([&] {
          Unlocked unlocked;
          return learned.program->encode_blocks(
              learned.band, learned.weights, {rule[0], rule[1]}, rows(values, blocks.shape),
              rows(holes, blocks.shape), first, stop,
              reinterpret_cast<BlockRecord*>(sized(index, 4 * blocks.size())));
        }());
      },
      "band"_a, "rule"_a, "values"_a, "holes"_a.none(), "first"_a, "stop"_a, "index"_a.noconvert());
  m.def(
      "observe_block",
      [](const ProgramBand& learned, Window<const int32_t> values,
         Maybe<Window<const uint8_t>> holes, int64_t number, uint32_t seed) {
        const Tiling& blocks = learned.band.blocks;
        require(number >= 0 && number < blocks.size(), "blocks out of range");
        require(learned.program->row_count > kResidual, "not an observer");
        return as_bytes([&] {
          Unlocked unlocked;
          return learned.program->observe_block(learned.band, learned.weights,
                                                rows(values, blocks.shape),
                                                rows(holes, blocks.shape), number, seed);
        }());
      },
      "band"_a, "values"_a, "holes"_a.none(), "number"_a, "seed"_a);
}

void bind_training(nb::module_& m) {
  m.def(
      "network_bits",
      [](const std::vector<int>& widths, Flat<const float> parameters, Flat<const int16_t> features,
         Flat<const float> targets, Flat<const int64_t> groups, Maybe<Flat<float>> gradient) {
        require(widths.size() > 1 && widths.back() == kMixtureOutputs &&
                    *std::min_element(widths.begin(), widths.end()) > 0,
                "not a network");
        const int64_t count = targets.size() / (3 * kExamplesAtOnce),
                      size = parameter_count(widths);
        const int64_t* first = groups.data();
        require(std::all_of(first, first + groups.size(),
                            [=](int64_t group) { return group >= 0 && group < count; }),
                "groups out of range");
        Unlocked unlocked;
        return side_kernels().network_bits(widths, sized(parameters, size),
                                           {sized(features, count * widths[0] * kExamplesAtOnce),
                                            targets.data(), first, int64_t(groups.size())},
                                           gradient ? sized(*gradient, size) : nullptr);
      },
      "widths"_a, "parameters"_a, "features"_a.noconvert(), "targets"_a.noconvert(), "groups"_a,
      "gradient"_a.noconvert().none());
}

}  // namespace

void bind_programs(nb::module_& m) {
  bind_runnables(m);
  bind_compiler(m);
  bind_models(m);
  bind_blocks(m);
  bind_training(m);
}

}  // namespace bpk
