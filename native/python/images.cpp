// Python bindings for the fitted image codec.
#include <algorithm>
#include <cstddef>

#include "api/call.hpp"
#include "image/entries.hpp"
#include "image/gpu_plan.hpp"
#include "image/tile_coder.hpp"
#include "python_call.hpp"

namespace bpk::image {
namespace {

using Pixels = nb::ndarray<uint8_t, nb::ndim<3>, nb::device::cpu>;

ByteSpan span_in(const nb::bytes& bytes) { return {bytes.data(), int64_t(bytes.size())}; }

Cells<uint8_t> cells_of(const Pixels& pixels) {
  Cells<uint8_t> cells{pixels.data(), {1}};
  for (int axis = 0; axis < 3; ++axis)
    cells.shape[axis + 1] = pixels.shape(axis), cells.stride[axis + 1] = pixels.stride(axis);
  return cells;
}

template <class Work>
void run_unlocked(int threads, nb::handle progress, Work work) {
  PythonCall(threads, progress).run([&](bpk_call* call) { return guarded(call, work); });
}

void bind_image_stream(nb::module_& m) {
  nb::class_<Stream>(m, "ImageStream")
      .def(
          "__init__", [](Stream* made, nb::bytes data) { new (made) Stream(span_in(data)); },
          nb::keep_alive<1, 2>())
      .def("describe",
           [](const Stream& it) {
             return nb::make_tuple(it.size.width, it.size.height,
                                   it.model.architecture.channels == 1, it.psnr, it.model_bytes,
                                   it.tiles(), it.form.lanes);
           })
      .def("alpha_bytes", [](const Stream& it) { return it.alpha_bytes; })
      .def("palette_bytes", [](const Stream& it) { return it.palette_bytes; })
      .def("profile", [](const Stream& it) { return as_bytes(it.profile()); })
      .def(
          "decode",
          [](const Stream& it, Pixels out, int threads, nb::handle progress, int x, int y) {
            const Cells<uint8_t> cells = cells_of(out);
            require(cells.shape[1] <= it.size.height && cells.shape[2] <= it.size.width,
                    "the output is larger than the image");
            run_unlocked(threads, progress, [&](Call& call) {
              decode_image(it, y, x, cells, call.max_work_bytes, call.workers, call.progress);
            });
          },
          "out"_a.noconvert(), "threads"_a, "progress"_a.none(), "x"_a, "y"_a);
  m.def("image_entries", [](Pixels entries, int most) {
    const Cells<uint8_t> cells = cells_of(entries);
    require(cells.shape[3] == 1 && cells.size() && cells.size() <= 1 << 22,
            "these are no tile's entries");
    require(most > 0 && most <= kMaxColors, "the largest entry is from 1 to 255");
    Bytes coded;
    run_unlocked(1, nb::none(), [&](Call&) { coded = encode_entries(cells, most); });
    return as_bytes(coded);
  });
  m.def("image_tables", [] { return as_bytes(laplace_tables().ends); });
}

// For the encoder. It is made of a stream's fields from the tile's size to the channels, and
// layers.
struct TileCoder {
  TileForm form;
  Model model;
};

void bind_tile_coder(nb::module_& m) {
  nb::class_<TileCoder>(m, "ImageTileCoder")
      .def("__init__",
           [](TileCoder* made, int height, int width, nb::bytes fields) {
             require(height > 0 && width > 0, "a tile is empty");
             Reader reader(span_in(fields), "model");
             const TileForm form = TileForm::read(reader, {height, width});
             const Architecture architecture = Architecture::read(reader);
             new (made) TileCoder{form, Model::read(reader, architecture)};
           })
      .def("encode",
           [](const TileCoder& it, const std::vector<Flat<int16_t>>& arrays, int threads) {
             require(arrays.size() == kGrids, "a tile has ten grids");
             Plane grids[kGrids];
             for (int number = 0; number < kGrids; ++number) {
               const Size size = it.form.size.at(kGridLevels[number]);
               int16_t* const cells = sized(arrays[number], size.area());
               require(std::all_of(cells, cells + size.area(),
                                   [](int cell) { return std::abs(cell) <= kMaxLatent; }),
                       "a latent is out of range");
               grids[number] = {cells, size.height, size.width};
             }
             EncodedTile tile;
             run_unlocked(threads, nb::none(), [&](Call& call) {
               tile = encode_tile(it.model, it.form, grids, call.workers);
             });
             return nb::make_tuple(tile.coded, as_bytes(tile.counts), as_bytes(tile.words));
           })
      .def(
          "decode",
          [](const TileCoder& it, nb::bytes data, Pixels out, int threads) {
            const Cells<uint8_t> cells = cells_of(out);
            require(cells.shape[1] <= it.form.size.height && cells.shape[2] <= it.form.size.width,
                    "the output is larger than a tile");
            Reader reader(span_in(data), "tile");
            const Tile tile = Tile::read(reader, it.form);
            run_unlocked(threads, nb::none(), [&](Call& call) {
              decode_tile(it.model, it.form, tile, 0, 0, cells, call.workers);
            });
          },
          "tile"_a, "out"_a.noconvert(), "threads"_a);
}

// What the kernels' graphs must know of the buffer that they read.
nb::dict gpu_layout() {
  nb::dict facts, layers, layout;
#define BOUNDPACK_PLACE(name) facts[#name] = offsetof(Facts, name) / 4;
  BOUNDPACK_IMAGE_FACTS(BOUNDPACK_PLACE)
  BOUNDPACK_PLACE(grids_at)
#undef BOUNDPACK_PLACE
  for (int kind = 0; kind < kLayerKinds; ++kind) {
    const LayerGroup widest = layer_group(kWidest, kind);
    layers[widest.name] = nb::make_tuple(place_of_layers(kind), widest.outputs, widest.inputs);
  }
  layout["facts"] = facts, layout["layers"] = layers;
  layout["tables"] = place_of_layers(kLayerKinds);
  layout["group_cells"] = kGroupCells, layout["usual_strip_rows"] = kUsualStripRows;
  return layout;
}

void bind_image_plan(nb::module_& m) {
  m.def("image_gpu_layout", gpu_layout);
  nb::class_<GpuPlan>(m, "ImageGpuPlan")
      .def(
          "__init__",
          [](GpuPlan* made, const Stream& stream, int x, int y, int width, int height,
             int64_t buffer, int64_t work, int64_t trips) {
            new (made) GpuPlan(stream, {y, x, {height, width}}, {buffer, work, trips});
          },
          nb::keep_alive<1, 2>())
      .def("batches", &GpuPlan::batches)
      .def("work_bytes", &GpuPlan::work_bytes)
      .def("model_bytes", &GpuPlan::model_bytes)
      .def("words",
           [](const GpuPlan& it, int threads) {
             std::vector<int32_t> words;
             run_unlocked(threads, nb::none(), [&](Call& call) {
               words = it.words({call.max_work_bytes}, call.workers);
             });
             return as_bytes(words);
           })
      .def("launches", [](const GpuPlan& it, int64_t batch, Flat<const int64_t> rows) {
        require(rows.size() % 6 == 0, "a target has six numbers");
        std::vector<PixelTarget> targets;
        for (const int64_t* at = rows.data(); at < rows.data() + rows.size(); at += 6)
          targets.push_back({at[0], at[1], at[2], at[3], at[4], at[5]});
        nb::list launches;
        for (const auto& [kernel, target, groups, arguments] : it.launches(batch, targets))
          launches.append(nb::make_tuple(kernel, target, groups, arguments));
        return launches;
      });
}

}  // namespace

void bind_images(nb::module_& m) {
  bind_image_stream(m);
  bind_tile_coder(m);
  bind_image_plan(m);
}

}  // namespace bpk::image
