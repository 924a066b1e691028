// The array codec's kernels. These bindings check shapes and release the GIL.
#include <nanobind/stl/pair.h>

#include <cmath>
#include <numeric>

#include "binding.hpp"
#include "format/sparse.hpp"
#include "kernels/kernels.hpp"

namespace bpk {
namespace {

// `low` and `high` must be the two halves of an array that has `length` cells along the axis.
void require_halves(Index low, const Index& high, int axis) {
  require(high[axis] > 0 && (low[axis] == high[axis] || --low[axis] == high[axis]) && low == high,
          "not two halves");
}

template <class Word>
Words<Word> words_of(const Grid& grid, const std::vector<Window<Word>>& arrays,
                     const Index& shape) {
  const bool signs = !grid.linear && grid.kind == 'f';
  require(arrays.size() == size_t(1 + (grid.low_bits > 0) + signs), "wrong number of words");
  return {rows(arrays[0], shape), grid.low_bits ? rows(arrays[1], shape) : Cells<Word>(),
          signs ? rows(arrays.back(), shape) : Cells<Word>()};
}

void bind_blocks(nb::module_& m) {
  nb::class_<Band>(m, "Band").def("__init__", [](Band* band, Index shape, Index block, int32_t low,
                                                 int32_t high, bool anchored, int precision,
                                                 const Numbers& weights) {
    require(block[1] == 1 || (block[2] <= kLanes && block[3] <= kWidestVolume), "block too large");
    new (band) Band({shape, block, anchored}, low, high);
    band->set_weights(precision, weights);
  });
  using List = Flat<const int64_t>;
  auto bind_builder = [&](const char* name, auto build) {
    m.def(name, [=](List counts, List resolutions, List changes, Flat<int32_t> out) {
      const auto all = [](const List& it) { return Numbers(it.data(), it.data() + it.size()); };
      const auto built = (Tables{all(counts), all(resolutions), all(changes)}.*build)();
      std::copy(built.begin(), built.end(), sized(out, built.size()));
    });
  };
  bind_builder("build_entries", &Tables::decoder_entries);
  bind_builder("build_codes", &Tables::encoder_codes);
  m.def(
      "decode_blocks",
      [](const Band& band, Flat<const int32_t> entries, Flat<const uint8_t> payload,
         Flat<const int64_t> index, Index start, Window<int32_t> out, int32_t step, int32_t bias,
         Maybe<Window<const uint8_t>> holes) {
        const auto cells = rows<int32_t>(out);
        require_inside(start, cells.shape, band.blocks.shape);
        Unlocked unlocked;
        kernels().decode_blocks(
            band, sized(entries, (kContexts + 1) * kEntryStride), payload.data(), payload.size(),
            reinterpret_cast<const BlockRecord*>(sized(index, 4 * band.blocks.size())), start,
            rows(holes, cells.shape), {step, bias}, cells);
      },
      "band"_a, "entries"_a, "payload"_a, "index"_a, "start"_a, "out"_a.noconvert(), "step"_a,
      "bias"_a, "holes"_a.none());
  m.def(
      "count_symbols",
      [](const Band& band, Window<const int32_t> values, Maybe<Window<const uint8_t>> holes,
         int64_t first, int64_t stop, int64_t stride, Flat<int64_t> histogram) {
        require(first >= 0 && stop <= band.blocks.size() && stride > 0, "blocks out of range");
        Unlocked unlocked;
        return kernels().count_symbols(band, rows(values, band.blocks.shape),
                                       rows(holes, band.blocks.shape), first, stop, stride,
                                       sized(histogram, kContexts * kSymbolStride));
      },
      "band"_a, "values"_a, "holes"_a.none(), "first"_a, "stop"_a, "stride"_a,
      "histogram"_a.noconvert());
  m.def(
      "encode_blocks",
      [](const Band& band, Maybe<Flat<const int32_t>> codes, std::array<int64_t, 4> rule,
         Window<const int32_t> values, Maybe<Window<const uint8_t>> holes, int64_t first,
         int64_t stop, Flat<int64_t> index) {
        require(first >= 0 && stop <= band.blocks.size(), "blocks out of range");
        return as_bytes([&] {
          Unlocked unlocked;
          return kernels().encode_blocks(
              band, codes ? sized(*codes, (kContexts + 1) * kSymbolStride) : nullptr,
              {rule[0], rule[1], rule[2], rule[3]}, rows(values, band.blocks.shape),
              rows(holes, band.blocks.shape), first, stop,
              reinterpret_cast<BlockRecord*>(sized(index, 4 * band.blocks.size())));
        }());
      },
      "band"_a, "codes"_a.none(), "rule"_a, "values"_a, "holes"_a.none(), "first"_a, "stop"_a,
      "index"_a.noconvert());
  m.def("scatter", [](Index shape, Index tile, Flat<const int64_t> bounds, int64_t first,
                      Flat<const int32_t> lists, Index start, AnyWindow target) {
    const Sparse sparse{Tiling(shape, tile), {bounds.data(), bounds.data() + bounds.size()}, {}};
    const auto cells = strided<void>(target);
    require_inside(start, cells.shape, shape);
    const Box entries{{0, 0, 0, first}, {1, 1, 1, first + int64_t(lists.size() / 3)}};
    Unlocked unlocked;
    sparse.scatter({{start, {}}, entries}, lists.data(), cells, int(target.itemsize()));
  });
}

void bind_fitting(nb::module_& m) {
  nb::class_<Samples>(m, "Samples")
      .def_prop_ro("cells", &Samples::cells)
      .def_ro("visited", &Samples::visited);
  m.def(
      "sample_cells",
      [](const Band& band, Window<const int32_t> values, Maybe<Window<const uint8_t>> holes,
         int64_t wanted) {
        Unlocked unlocked;
        return kernels().sample_cells(band, rows(values, band.blocks.shape),
                                      rows(holes, band.blocks.shape), wanted);
      },
      "band"_a, "values"_a, "holes"_a.none(), "wanted"_a);
  m.def(
      "weighted_products",
      [](const Samples& samples, Maybe<std::vector<double>> weights, double floor,
         Flat<double> products) {
        require(!weights || int(weights->size()) == samples.taps, "one weight per tap");
        Unlocked unlocked;
        kernels().weighted_products(samples, weights ? weights->data() : nullptr, floor,
                                    sized(products, (samples.taps + 1) * (samples.taps + 1)));
      },
      "samples"_a, "weights"_a.none(), "floor"_a, "products"_a.noconvert());
  m.def("solve_greedily", [](Flat<const double> products, int most_taps, double least_gain) {
    require(products.ndim() == 2 && products.shape(0) >= 1 && products.shape(0) <= kMostTaps + 1,
            "too many taps");
    const int taps = int(products.shape(0)) - 1;
    std::vector<double> weights(taps);
    const double error = kernels().solve_greedily(sized(products, (taps + 1) * (taps + 1)), taps,
                                                  most_taps, least_gain, weights.data());
    return nb::make_tuple(weights, error);
  });
}

void bind_wavelet(nb::module_& m) {
  // These two take lists: each return to Python may have to wait for the GIL.
  m.def("lift", [](const std::vector<std::tuple<Window<int32_t>, Window<int32_t>, int>>& pairs,
                   bool inverse) {
    Unlocked unlocked;
    for (const auto& [low, high, axis] : pairs) {
      const auto evens = rows<int32_t>(low), odds = rows<int32_t>(high);
      require(axis == 1 || axis == 2, "not z or y");
      require_halves(evens.shape, odds.shape, axis);
      kernels().lift(evens, odds, axis, inverse);
    }
  });
  using Merge = std::tuple<Window<const int32_t>, Window<const int32_t>, Window<int32_t>>;
  m.def("merge_rows", [](const std::vector<Merge>& merges, int64_t first) {
    Unlocked unlocked;
    for (const auto& [low, high, out] : merges) {
      const auto evens = rows<const int32_t>(low), odds = rows<const int32_t>(high);
      require_halves(evens.shape, odds.shape, 3);
      Index shape = evens.shape;
      shape[3] = out.shape(3);
      require(first >= 0 && first + shape[3] <= evens.shape[3] + odds.shape[3],
              "columns out of range");
      kernels().merge_rows(evens, odds, first, rows(out, shape));
    }
  });
  m.def("split_rows", [](Window<const int32_t> whole, Window<int32_t> low, Window<int32_t> high) {
    const auto evens = rows<int32_t>(low), odds = rows<int32_t>(high);
    require_halves(evens.shape, odds.shape, 3);
    Index shape = evens.shape;
    shape[3] += odds.shape[3];
    Unlocked unlocked;
    kernels().split_rows(rows(whole, shape), evens, odds);
  });
  m.def("quantise_coefficients", [](Window<int32_t> band, int32_t step, float rounding) {
    Unlocked unlocked;
    return kernels().quantise_coefficients(rows<int32_t>(band), step, rounding);
  });
  m.def("restore_coefficients", [](Window<int32_t> band, int32_t step, int32_t bias) {
    Unlocked unlocked;
    kernels().restore_coefficients(rows<int32_t>(band), {step, bias});
  });
  m.def("inpaint", [](Window<int32_t> values, Window<const uint8_t> holes) {
    const auto cells = rows<int32_t>(values);
    Unlocked unlocked;
    kernels().inpaint(cells, rows(holes, cells.shape));
  });
}

void bind_grid(nb::module_& m) {
  nb::class_<Grid>(m, "Grid").def(
      "__init__", [](Grid* grid, char kind, int size, bool linear, uint64_t origin, uint64_t step,
                     int exponent, uint64_t last, int low_bits, uint64_t lowest, uint64_t highest,
                     std::vector<std::array<uint64_t, 2>> substitutes, int32_t correction) {
        new (grid) Grid{{kind, size}, linear, origin,  step,        exponent,  last,
                        low_bits,     lowest, highest, substitutes, correction};
      });
  nb::class_<Pin>(m, "Pin").def(nb::init<uint64_t, uint64_t, uint64_t>());
  nb::class_<Rounding>(m, "Rounding")
      .def(nb::init<double, int, std::vector<std::pair<Pin, int32_t>>>());
  nb::class_<Tolerance>(m, "Tolerance")
      .def(nb::init<double, bool, uint64_t, double, std::vector<Pin>, Maybe<Grid>, bool>(),
           "limit"_a, "relative"_a, "whole"_a, "unit"_a, "pins"_a, "unclamped"_a.none(),
           "nested"_a);
  nb::class_<Findings>(m, "Findings")
      .def_ro("max_error", &Findings::max_error)
      .def_ro("max_share", &Findings::max_share)
      .def_ro("squares", &Findings::squares)
      .def_ro("sum", &Findings::sum)
      .def_ro("moved", &Findings::moved)
      .def_ro("magnitudes", &Findings::magnitudes)
      .def_prop_ro("corrections", [](const Findings& found) { return as_bytes(found.corrections); })
      .def_prop_ro("patches", [](const Findings& found) { return as_bytes(found.patches); });

  nb::class_<Extremes>(m, "Extremes")
      .def_ro("lowest", &Extremes::lowest)
      .def_ro("highest", &Extremes::highest)
      .def_ro("smallest", &Extremes::smallest)
      .def_ro("bits", &Extremes::bits);

  m.def(
      "find_extremes",
      [](char kind, AnyInput values, Maybe<Window<const uint8_t>> holes) {
        const auto cells = rows<const void>(values);
        Unlocked unlocked;
        return kernels().find_extremes(kind, int(values.itemsize()), cells,
                                       rows(holes, cells.shape));
      },
      "kind"_a, "values"_a, "holes"_a.none());
  nb::class_<Interior>(m, "Interior")
      .def_ro("ends", &Interior::ends)
      .def_ro("below", &Interior::below)
      .def_ro("above", &Interior::above);
  m.def(
      "find_interior",
      [](char kind, AnyInput values, Maybe<Window<const uint8_t>> holes, uint64_t lowest,
         uint64_t highest) {
        const auto cells = rows<const void>(values);
        Unlocked unlocked;
        return kernels().find_interior(kind, int(values.itemsize()), cells,
                                       rows(holes, cells.shape), lowest, highest);
      },
      "kind"_a, "values"_a, "holes"_a.none(), "lowest"_a, "highest"_a);
  m.def("quantise", [](const Grid& grid, const Rounding& rounding, AnyInput values,
                       const std::vector<Window<int32_t>>& words) {
    require(int(values.itemsize()) == grid.size, "wrong cell size");
    require(rounding.up >= 0 && rounding.up <= 1 && rounding.nest > 0, "rounding out of range");
    const auto cells = rows<const void>(values);
    Unlocked unlocked;
    kernels().quantise(grid, rounding, cells, words_of(grid, words, cells.shape));
  });
  m.def(
      "reconstruct",
      [](const Grid& grid, const std::vector<Window<const int32_t>>& words,
         Maybe<Window<const int8_t>> corrections, Maybe<Window<const uint8_t>> classes,
         const std::vector<uint64_t>& palette, AnyWindow out) {
        require(int(out.itemsize()) == grid.size, "wrong cell size");
        const auto cells = strided<void>(out);
        Unlocked unlocked;
        kernels().reconstruct(grid, words_of(grid, words, cells.shape),
                              rows(corrections, cells.shape), rows(classes, cells.shape), palette,
                              cells);
      },
      "grid"_a, "words"_a, "corrections"_a.none(), "classes"_a.none(), "palette"_a, "out"_a);
  m.def(
      "check",
      [](const Grid& grid, const std::vector<Window<const int32_t>>& words, AnyInput values,
         Maybe<Window<const uint8_t>> holes, const Tolerance& tolerance, Index shape, Index tile,
         Index start) {
        require(int(values.itemsize()) == grid.size, "wrong cell size");
        const auto cells = rows<const void>(values);
        Unlocked unlocked;
        return kernels().check(grid, words_of(grid, words, cells.shape), cells,
                               rows(holes, cells.shape), tolerance, Tiling(shape, tile), start);
      },
      "grid"_a, "words"_a, "values"_a, "holes"_a.none(), "tolerance"_a, "shape"_a, "tile"_a,
      "start"_a);
}

void bind_placement(nb::module_& m) {
  m.def(
      "draw_pairs",
      [](AnyInput values, Maybe<Window<const uint8_t>> holes, Flat<uint8_t> pairs) {
        const auto cells = rows<const void>(values);
        const int64_t size = values.itemsize(), count = pairs.size() / size / 2;
        require(values.size() <= UINT32_MAX, "too many cells");
        Unlocked unlocked;
        return kernels().draw_pairs(int(size), cells, rows(holes, cells.shape), count, pairs.data(),
                                    pairs.data() + count * size);
      },
      "values"_a, "holes"_a.none(), "pairs"_a.noconvert());
  nb::class_<Placement>(m, "Placement")
      .def_ro("cost", &Placement::cost)
      .def_ro("step", &Placement::step)
      .def_ro("edge", &Placement::edge)
      .def_ro("offset", &Placement::offset);
  m.def(
      "place_lattice",
      [](Flat<const double> pairs, Flat<const uint8_t> free, double lowest, double highest,
         Maybe<double> anchor, int64_t reach, bool whole, double allowed) {
        const int64_t count = free.size();
        const double* heights = sized(pairs, 2 * count);
        require(-0x1p40 <= lowest && lowest <= highest && highest <= 0x1p40 && reach > 0 &&
                    reach < 1 << 20 && (!anchor || std::isfinite(*anchor)) &&
                    std::none_of(
                        heights, heights + 2 * count, [](double it) { return it != it; }),
                "demands out of range");
        Unlocked unlocked;
        return kernels().place_lattice(heights, heights + count, free.data(), count,
                                       {lowest, highest, anchor, reach, whole, allowed});
      },
      "pairs"_a, "free"_a, "lowest"_a, "highest"_a, "anchor"_a.none(), "reach"_a, "whole"_a,
      "allowed"_a);
}

}  // namespace

void bind_array_kernels(nb::module_& m) {
  bind_blocks(m), bind_fitting(m), bind_wavelet(m), bind_grid(m), bind_placement(m);
}

}  // namespace bpk
