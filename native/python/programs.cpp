// Python bindings for programs, models and training.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include "binding.hpp"
#include "program/model.hpp"
#include "program/unroll.hpp"
#include "program/verified_program.hpp"
#include "side_kernels.hpp"

namespace bpk {
namespace {

ByteSpan span_of_bytes(const nb::bytes& bytes) { return {bytes.data(), int64_t(bytes.size())}; }

// These take any serialised program within the verifier's default limits.
void bind_compiler(nb::module_& m) {
  nb::class_<ir::Compiled>(m, "CompiledProgram")
      .def(
          "__init__",
          [](ir::Compiled* compiled, nb::bytes program, int lane_inputs, int late_input) {
            const ir::Graph graph = ir::Graph::read(span_of_bytes(program));
            new (compiled) auto(ir::compile(graph, ir::verify(graph, {}), lane_inputs, late_input));
          },
          "program"_a, "lane_inputs"_a, "late_input"_a = -1)
      .def_prop_ro("outputs", [](const ir::Compiled& it) { return it.code.outputs.size(); })
      .def("load", &ir::Compiled::load);
  // Returns the codes of each node's operation and type, its sources and its number; and the
  // outputs.
  m.def("unroll_program", [](nb::bytes program) {
    const ir::Graph graph = ir::Graph::read(span_of_bytes(program));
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
      .def("__init__", [](Model* model, nb::bytes file) { new (model) Model(span_of_bytes(file)); })
      .def_prop_ro("fingerprint", [](const Model& it) { return hexadecimal(it.fingerprint()); })
      .def_prop_ro("is_network", [](const Model& it) { return it.program().is_network(); })
      .def_prop_ro("program_bytes",
                   [](const Model& it) { return as_bytes(it.program_bytes().copy()); })
      .def_prop_ro("work", [](const Model& it) { return it.program().work(); })
      .def("parameters", [](const Model& it, int kind) { return it.parameters(kind); })
      .def("load", [](const Model& it, int kind) { return it.load(kind, {}); });
}

void bind_runnables(nb::module_& m) {
  nb::class_<Program>(m, "Program");
  m.def("run_lanes", [](const Program& program, Flat<const int32_t> inputs, Flat<int32_t> out) {
    require(inputs.ndim() == 2, "not rows");
    for (int input : program.inputs) require(size_t(input) < inputs.shape(0), "too few inputs");
    Unlocked unlocked;
    const int64_t count = inputs.shape(1);
    program.run_lanes(inputs.data(), count, sized(out, count * program.outputs.size()));
  });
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
  bind_training(m);
}

}  // namespace bpk
