// Python bindings. They check shapes, release the GIL and call the kernels.
#include <nanobind/stl/pair.h>

#include <cmath>
#include <numeric>

#include "binding.hpp"
#include "grid.hpp"
#include "kernels.hpp"
#include "placement.hpp"

namespace BOUNDPACK_ISA {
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

void bind_descriptors(nb::module_& m) {
  m.def("checksums",
        [](Flat<const uint8_t> data, const std::vector<int64_t>& bounds, uint32_t seed) {
          require(std::is_sorted(bounds.begin(), bounds.end()) && bounds.at(0) >= 0 &&
                      bounds.back() <= int64_t(data.size()),
                  "bounds out of range");
          std::vector<uint32_t> sums;
          Unlocked unlocked;
          for (size_t i = 1; i < bounds.size(); ++i)
            sums.push_back(checksum(data.data() + bounds[i - 1], bounds[i] - bounds[i - 1], seed));
          return sums;
        });
  m.def("copy_bytes", [](Flat<const uint8_t> source, Flat<uint8_t> target, int threads) {
    require(source.size() <= target.size() && threads > 0, "the target is too small");
    Unlocked unlocked;
    copy_bytes(source.data(), source.size(), target.data(), threads);
  });
  m.def("pack_numbers", [](Flat<const int64_t> numbers) {
    return as_bytes(pack_numbers(numbers.data(), numbers.size()));
  });
  m.def("unpack_numbers",
        [](nb::bytes data, size_t start, Flat<int64_t> numbers, int64_t most, bool zigzag) {
          require(start <= data.size(), "start out of range");
          return unpack_numbers(static_cast<const uint8_t*>(data.data()) + start,
                                data.size() - start, numbers.data(), numbers.size(), most, zigzag);
        });
}

void bind_blocks(nb::module_& m) {
  nb::class_<Band>(m, "Band").def("__init__", [](Band* band, Index shape, Index block, int32_t low,
                                                 int32_t high, bool anchored, int precision,
                                                 Flat<const int32_t> stencil,
                                                 const std::vector<int32_t>& weights) {
    require(3 * weights.size() <= stencil.size() && weights.size() <= kMostTaps,
            "too many weights");
    require(block[1] == 1 || (block[2] <= kLanes && block[3] <= kWidestVolume), "block too large");
    std::vector<Tap> taps;
    for (size_t i = 0; i < weights.size(); ++i)
      if (const int32_t* at = stencil.data() + 3 * i; weights[i])
        taps.push_back({at[0], at[1], at[2], weights[i]});
    new (band) Band{Tiling(shape, block), low, high, anchored, std::max(precision, 4), taps};
  });
  using List = Flat<const int64_t>;
  auto bind_builder = [&](const char* name, auto build, int stride) {
    m.def(name, [=](List built_in, List counts, List resolutions, List changes, Flat<int32_t> out) {
      Unlocked unlocked;
      const int64_t *first = sized(counts, kContexts), *end = first + kContexts;
      require(
          std::all_of(first, end, [](int64_t count) { return count >= 0 && count <= kSymbols; }),
          "bad count");
      build({sized(built_in, kContexts * kSymbols), first,
             sized(resolutions, kContexts - std::count(first, end, 0)),
             sized(changes, std::accumulate(first, end, int64_t(0)))},
            sized(out, (kContexts + 1) * stride));
    });
  };
  bind_builder("build_entries", build_entries, kEntryStride);
  bind_builder("build_codes", build_codes, kSymbolStride);
  m.def(
      "decode_blocks",
      [](const Band& band, Flat<const int32_t> entries, Flat<const uint8_t> payload,
         Flat<const int64_t> index, Index start, Window<int32_t> out, int32_t step, int32_t bias,
         Maybe<Window<const uint8_t>> holes) {
        const auto cells = rows<int32_t>(out);
        require_inside(start, cells.shape, band.blocks.shape);
        Unlocked unlocked;
        decode_blocks(band, sized(entries, (kContexts + 1) * kEntryStride), payload.data(),
                      payload.size(),
                      reinterpret_cast<const BlockRecord*>(sized(index, 4 * band.blocks.size())),
                      start, rows(holes, cells.shape), {step, bias}, cells);
      },
      "band"_a, "entries"_a, "payload"_a, "index"_a, "start"_a, "out"_a.noconvert(), "step"_a,
      "bias"_a, "holes"_a.none());
  m.def(
      "count_symbols",
      [](const Band& band, Window<const int32_t> values, Maybe<Window<const uint8_t>> holes,
         int64_t first, int64_t stop, int64_t stride, Flat<int64_t> histogram) {
        require(first >= 0 && stop <= band.blocks.size() && stride > 0, "blocks out of range");
        Unlocked unlocked;
        return count_symbols(band, rows(values, band.blocks.shape), rows(holes, band.blocks.shape),
                             first, stop, stride, sized(histogram, kContexts * kSymbolStride));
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
          return encode_blocks(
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
    const Tiling tiles(shape, tile);
    const int64_t count = lists.size() / 3;
    auto run = [&](auto cell) {
      const auto cells = strided<decltype(cell)>(target);
      require_inside(start, cells.shape, shape);
      Unlocked unlocked;
      scatter(tiles, sized(bounds, tiles.size() + 1), first, count, lists.data(),
              lists.data() + count, lists.data() + 2 * count, start, cells);
    };
    const size_t size = target.itemsize();
    size == 1   ? run(uint8_t())
    : size == 2 ? run(uint16_t())
    : size == 4 ? run(uint32_t())
                : run(uint64_t());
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
        return sample_cells(band, rows(values, band.blocks.shape), rows(holes, band.blocks.shape),
                            wanted);
      },
      "band"_a, "values"_a, "holes"_a.none(), "wanted"_a);
  m.def(
      "weighted_products",
      [](const Samples& samples, Maybe<std::vector<double>> weights, double floor,
         Flat<double> products) {
        require(!weights || int(weights->size()) == samples.taps, "one weight per tap");
        Unlocked unlocked;
        weighted_products(samples, weights ? weights->data() : nullptr, floor,
                          sized(products, (samples.taps + 1) * (samples.taps + 1)));
      },
      "samples"_a, "weights"_a.none(), "floor"_a, "products"_a.noconvert());
  m.def("solve_greedily", [](Flat<const double> products, int most_taps, double least_gain) {
    require(products.ndim() == 2 && products.shape(0) >= 1 && products.shape(0) <= kMostTaps + 1,
            "too many taps");
    const int taps = int(products.shape(0)) - 1;
    std::vector<double> weights(taps);
    const double error = solve_greedily(sized(products, (taps + 1) * (taps + 1)), taps, most_taps,
                                        least_gain, weights.data());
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
      lift(evens, odds, axis, inverse);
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
      merge_rows(evens, odds, first, rows(out, shape));
    }
  });
  m.def("split_rows", [](Window<const int32_t> whole, Window<int32_t> low, Window<int32_t> high) {
    const auto evens = rows<int32_t>(low), odds = rows<int32_t>(high);
    require_halves(evens.shape, odds.shape, 3);
    Index shape = evens.shape;
    shape[3] += odds.shape[3];
    Unlocked unlocked;
    split_rows(rows(whole, shape), evens, odds);
  });
  m.def("quantise_coefficients", [](Window<int32_t> band, int32_t step, float rounding) {
    Unlocked unlocked;
    return quantise_coefficients(rows<int32_t>(band), step, rounding);
  });
  m.def("restore_coefficients", [](Window<int32_t> band, int32_t step, int32_t bias) {
    Unlocked unlocked;
    restore_coefficients(rows<int32_t>(band), {step, bias});
  });
  m.def("inpaint", [](Window<int32_t> values, Window<const uint8_t> holes) {
    const auto cells = rows<int32_t>(values);
    Unlocked unlocked;
    inpaint(cells, rows(holes, cells.shape));
  });
}

void bind_grid(nb::module_& m) {
  nb::class_<Grid>(m, "Grid").def(
      nb::init<char, int, bool, uint64_t, uint64_t, int, uint64_t, int, uint64_t, uint64_t,
               std::vector<std::array<uint64_t, 2>>, int32_t>(),
      "kind"_a, "size"_a, "linear"_a, "origin"_a, "step"_a, "exponent"_a, "last"_a, "low_bits"_a,
      "lowest"_a, "highest"_a, "substitutes"_a, "correction"_a);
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
        return find_extremes(kind, int(values.itemsize()), cells, rows(holes, cells.shape));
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
        return find_interior(kind, int(values.itemsize()), cells, rows(holes, cells.shape), lowest,
                             highest);
      },
      "kind"_a, "values"_a, "holes"_a.none(), "lowest"_a, "highest"_a);
  m.def("quantise", [](const Grid& grid, const Rounding& rounding, AnyInput values,
                       const std::vector<Window<int32_t>>& words) {
    require(int(values.itemsize()) == grid.size, "wrong cell size");
    require(rounding.up >= 0 && rounding.up <= 1 && rounding.nest > 0, "rounding out of range");
    const auto cells = rows<const void>(values);
    Unlocked unlocked;
    quantise(grid, rounding, cells, words_of(grid, words, cells.shape));
  });
  m.def(
      "reconstruct",
      [](const Grid& grid, const std::vector<Window<const int32_t>>& words,
         Maybe<Window<const int8_t>> corrections, Maybe<Window<const uint8_t>> classes,
         const std::vector<uint64_t>& palette, AnyWindow out) {
        require(int(out.itemsize()) == grid.size, "wrong cell size");
        const auto cells = strided<void>(out);
        Unlocked unlocked;
        reconstruct(grid, words_of(grid, words, cells.shape), rows(corrections, cells.shape),
                    rows(classes, cells.shape), palette, cells);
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
        return check(grid, words_of(grid, words, cells.shape), cells, rows(holes, cells.shape),
                     tolerance, Tiling(shape, tile), start);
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
        return draw_pairs(int(size), cells, rows(holes, cells.shape), count, pairs.data(),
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
        return place_lattice(heights, heights + count, free.data(), count,
                             {lowest, highest, anchor, reach, whole, allowed});
      },
      "pairs"_a, "free"_a, "lowest"_a, "highest"_a, "anchor"_a.none(), "reach"_a, "whole"_a,
      "allowed"_a);
}

bool has_avx2() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("popcnt");
#else
  return false;
#endif
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Corrupt& error) {
    PyErr_SetString(nb::module_::import_("boundpack.errors").attr("CorruptStreamError").ptr(),
                    error.what());
  }
}

}  // namespace
}  // namespace BOUNDPACK_ISA

// The extra level lets the module's name, itself a macro, expand.
#define KERNEL_MODULE(name, variable) NB_MODULE(name, variable)

KERNEL_MODULE(BOUNDPACK_MODULE, m) {
  using namespace BOUNDPACK_ISA;
  nb::set_leak_warnings(false);  // what a traceback or daemon thread holds at exit is no leak
  nb::register_exception_translator(translate);
  m.def("has_avx2", has_avx2);
  bind_descriptors(m);
  bind_blocks(m);
  bind_fitting(m);
  bind_wavelet(m);
  bind_grid(m);
  bind_placement(m);
  bind_programs(m);
  bind_images(m);
  bind_serving(m);
}
