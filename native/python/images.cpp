// Python bindings for the fitted image codec.
#include <algorithm>
#include <numeric>

#include "binding.hpp"
#include "side_kernels.hpp"

namespace bpk::image {
namespace {

Plane plane(const Flat<int16_t>& array) {
  require(array.ndim() == 2 && array.size() > 0, "not a plane");
  return {array.data(), int(array.shape(0)), int(array.shape(1))};
}

const int16_t* features_of(const Arm& arm, const Maybe<Flat<int16_t>>& features, Plane grid) {
  const int64_t size = int64_t((grid.height + 1) / 2) * ((grid.width + 1) / 2) * arm.features();
  return features ? sized(*features, size) : nullptr;
}

const int32_t* taps_of(const Layer& layer, int level) {
  require(layer.inputs == 4 && level >= 0 && level < layer.outputs, "not a filter");
  return &layer.weights[4 * level];
}

void bind_networks(nb::module_& m) {
  nb::class_<Layer>(m, "ImageLayer")
      .def("__init__", [](Layer* made, Flat<const int32_t> weights, Flat<const int32_t> offsets,
                          int shift) {
        require(weights.ndim() == 2 && weights.size() > 0 && shift >= 0 && shift < 31,
                "not a layer");
        const int outputs = weights.shape(0), inputs = weights.shape(1);
        require(outputs <= kMaxWidth && inputs <= kMaxWidth, "the layer is too wide");
        const int32_t *w = weights.data(), *first = sized(offsets, outputs);
        Layer layer{outputs, inputs, shift, {w, w + weights.size()}, {first, first + outputs}, {}};
        for (int output = 0; output < outputs; ++output, w += inputs)
          for (int i = 0; i < inputs; i += 2)
            layer.pairs.push_back((w[i] & 0xffff) | uint32_t(i + 1 < inputs ? w[i + 1] : 0) << 16);
        new (made) Layer(std::move(layer));
      });
  nb::class_<Arm>(m, "ImageArm")
      .def("__init__",
           [](Arm* arm, std::vector<std::array<int, 2>> neighbours, std::vector<Layer> hidden,
              Layer out, Layer bypass, Flat<const int32_t> starts, Flat<const int32_t> ends) {
             const int width = out.inputs;
             require(out.outputs == 2 && bypass.outputs == 2 && bypass.inputs == width &&
                         int(neighbours.size()) <= width,
                     "not an ARM");
             for (const Layer& layer : hidden)
               require(layer.inputs == width && layer.outputs == width, "not an ARM");
             for (const auto [up, right] : neighbours)
               require(up >= 0 && up <= 3 && kSlope * up > right && kSlope * up - right < 8,
                       "not a neighbour");
             const int32_t* first = sized(starts, 64 * 17);
             new (arm) Arm{neighbours,
                           hidden,
                           out,
                           bypass,
                           {first, first + starts.size()},
                           {ends.data(), ends.data() + ends.size()}};
           });
}

void bind_latents(nb::module_& m) {
  nb::class_<Lanes>(m, "ImageLanes")
      .def("__init__",
           [](Lanes* lanes, Flat<const uint16_t> words, Flat<const int32_t> counts) {
             const int32_t *first = counts.data(), *last = first + counts.size();
             require(first < last && *std::min_element(first, last) >= 0, "not lengths");
             new (lanes) Lanes(sized(words, std::accumulate(first, last, int64_t{0})), first,
                               counts.size());
           })
      .def(
          "decode",
          [](Lanes& lanes, const Arm& arm, Maybe<Flat<int16_t>> features, Flat<int16_t> grid) {
            Unlocked unlocked;
            side_kernels().decode_latents(lanes, arm, features_of(arm, features, plane(grid)),
                                          plane(grid));
          },
          "arm"_a, "features"_a.none(), "grid"_a.noconvert())
      .def("finish", &Lanes::finish);
  nb::class_<Symbols>(m, "ImageSymbols")
      .def("__init__",
           [](Symbols* symbols, int lanes) {
             require(lanes > 0, "no lanes");
             new (symbols) Symbols(lanes);
           })
      .def(
          "add",
          [](Symbols& symbols, const Arm& arm, Maybe<Flat<int16_t>> features, Flat<int16_t> grid) {
            require(std::all_of(grid.data(), grid.data() + grid.size(),
                                [](int it) { return it >= -kMaxLatent && it <= kMaxLatent; }),
                    "a latent is out of range");
            Unlocked unlocked;
            side_kernels().add_symbols(symbols, arm, features_of(arm, features, plane(grid)),
                                       plane(grid));
          },
          "arm"_a, "features"_a.none(), "grid"_a)
      .def("encode", [](const Symbols& symbols, Flat<int32_t> counts) {
        return as_bytes(symbols.encode(sized(counts, symbols.lanes.size())));
      });
  m.def("image_features", [](const Layer& layer, const std::vector<Flat<int16_t>>& arrays,
                             const std::vector<int>& shifts, Flat<int16_t> out) {
    require(out.ndim() == 3 && int(out.shape(1)) == layer.outputs &&
                int(arrays.size()) == layer.inputs && shifts.size() == arrays.size(),
            "shapes differ");
    const int height = out.shape(0), width = out.shape(2);
    std::vector<Plane> grids;
    for (size_t i = 0; i < arrays.size(); ++i) {
      grids.push_back(plane(arrays[i]));
      require(shifts[i] >= 0 && shifts[i] < 16 && (height - 1) >> shifts[i] < grids[i].height &&
                  (width - 1) >> shifts[i] < grids[i].width,
              "shapes differ");
    }
    Unlocked unlocked;
    side_kernels().features(layer, grids, shifts, {out.data(), height, width * layer.outputs});
  });
}

void bind_pixels(nb::module_& m) {
  m.def(
      "image_prefilter",
      [](const Layer& layer, Maybe<int> level, Flat<int16_t> grid, Flat<int16_t> out) {
        const Plane from = plane(grid), to = plane(out);
        require(from.height == to.height && from.width == to.width, "shapes differ");
        Unlocked unlocked;
        side_kernels().prefilter(level ? taps_of(layer, *level) : nullptr, layer.shift, from, to);
      },
      "layer"_a, "level"_a.none(), "grid"_a, "out"_a.noconvert());
  m.def("image_upsample", [](const Layer& layer, int level, Flat<int16_t> in, Flat<int16_t> out) {
    const Plane from = plane(in), to = plane(out);
    require(from.height == (to.height + 1) / 2 && from.width == (to.width + 1) / 2,
            "shapes differ");
    Unlocked unlocked;
    side_kernels().upsample(taps_of(layer, level), layer.shift, from, to);
  });
  m.def(
      "image_synthesize",
      [](const std::vector<Layer>& layers, Flat<int16_t> stack, int first,
         nb::ndarray<uint8_t, nb::ndim<3>, nb::device::cpu> out) {
        require(stack.ndim() == 3 && layers.size() >= 3, "not a synthesis");
        const int count = stack.shape(0), height = stack.shape(1), width = stack.shape(2),
                  channels = layers[1].outputs;
        require(layers[0].inputs == count && layers[1].inputs == layers[0].outputs &&
                    layers[2].inputs == count && layers[2].outputs == channels && channels <= 3,
                "not a synthesis");
        for (size_t i = 3; i < layers.size(); ++i)
          require(layers[i].inputs == 9 * channels && layers[i].outputs == channels,
                  "not a synthesis");
        require(first >= 0 && first + int(out.shape(0)) <= height && int(out.shape(1)) <= width,
                "window out of range");
        std::vector<Plane> planes;
        for (int i = 0; i < count; ++i)
          planes.push_back({stack.data() + int64_t(i) * height * width, height, width});
        Cells<uint8_t> cells{out.data()};
        for (int axis = 0; axis < 3; ++axis)
          cells.shape[axis + 1] = out.shape(axis), cells.stride[axis + 1] = out.stride(axis);
        Unlocked unlocked;
        side_kernels().synthesize(layers, planes, first, cells);
      },
      "layers"_a, "planes"_a, "first"_a, "out"_a.noconvert());
}

}  // namespace

void bind_images(nb::module_& m) {
  bind_networks(m);
  bind_latents(m);
  bind_pixels(m);
}

}  // namespace bpk::image
