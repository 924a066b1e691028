#include "decode/box_decoder.hpp"

#include <cstdlib>
#include <functional>

#include "decode/synthesis.hpp"
#include "kernels/kernels.hpp"

namespace bpk {
namespace {

using Jobs = std::vector<std::function<void()>>;

// A level with fewer cells is not worth another thread's waking.
constexpr int64_t kMinSharedCells = 1 << 13;

// In runs of a fixed length, which compilers vectorise without being pressed.
template <class From, class Convert>
void convert_row(const From* __restrict from, uint8_t* __restrict to, int64_t count,
                 Convert convert) {
  for (; count >= 16; count -= 16, from += 16, to += 16)
    for (int i = 0; i < 16; ++i) to[i] = convert(from[i]);
  for (int i = 0; i < count; ++i) to[i] = convert(from[i]);
}

template <class Word>
void add_offsets(const std::vector<uint64_t>& offsets, Cells<const int32_t> points,
                 Cells<const uint8_t> special, Cells<void> cells) {
  const Cells<Word> out = cells.as<Word>();
  const uint64_t* const amounts = offsets.data();
  const int32_t last = int32_t(offsets.size() - 1);
  const int64_t width = out.shape[kX], stride = out.stride[kX];
  each_row(out.shape, [=](int64_t b, int64_t z, int64_t y) {
    const int32_t* row = points.row(b, z, y);
    const uint8_t* skipped = special.row(b, z, y);
    Word* target = out.row(b, z, y);
    for (int64_t x = 0; x < width; ++x)
      if (!skipped || !skipped[x]) target[x * stride] += Word(amounts[std::clamp(row[x], 0, last)]);
  });
}

// The system clears these pages only once they are written, and most never are.
Array<int8_t> sparse_zeros(const Index& shape) {
  void* const memory = std::calloc(addressable(cell_count(shape)), 1);
  if (!memory) throw std::bad_alloc();
  return {{static_cast<int8_t*>(memory), shape, c_strides(shape)}, {memory, std::free}};
}

void decode_special(const LoadedPart& loaded, const Box& piece, Cells<uint8_t> out) {
  const auto words = Array<int32_t>::empty(out.shape);
  loaded.decode(loaded.coded().special->layer, 0, piece.start, words);
  each_row(out.shape, [&](int64_t b, int64_t z, int64_t y) {
    convert_row(words.row(b, z, y), out.row(b, z, y), out.shape[kX],
                [](int32_t word) { return uint8_t(word); });
  });
}

class BoxDecoder {
 public:
  BoxDecoder(const LoadedPart& loaded, const Box& box, Cells<void> out, Cells<uint8_t> mask,
             Marking marking, Workers& workers)
      : loaded_(loaded),
        part_(loaded.coded()),
        box_(box),
        window_(decoded_window(part_, box)),
        out_(out),
        mask_(mask),
        masked_(marking.masked && part_.special && part_.special->first_is_mask),
        marks_classes_(marking.classes && part_.special),
        workers_(workers),
        task_cells_(workers.task_cells(cell_count(box.shape()))) {}

  void decode(const Progress& progress) {
    loaded_.prepare(part_.values);
    part_.pyramid ? decode_pyramid(progress) : decode_lattice(progress);
    if (const auto& patches = part_.patches) {
      const int size = part_.grid.size;
      const auto patch = [&](const Sparse::Piece& it) { add(*patches, it, out_, size); };
      workers_.each(patches->pieces(box_), patch, progress.standing());
    }
  }

  // The box lies in what that level transforms.
  Array<int32_t> decode_level(const Pyramid& pyramid, size_t first_band, size_t level) const {
    const auto cells = Array<int32_t>::empty(box_.shape());
    synthesise(pyramid, first_band, level, pyramid.windows(box_, level), {}, workers_, {})
        .merge(box_, cells, workers_);
    return cells;
  }

 private:
  static void run(const Jobs& jobs, Workers& workers, const Progress& progress) {
    workers.each(jobs, [](const std::function<void()>& job) { job(); }, progress);
  }

  // They fill in the special cells and the corrections.
  Jobs side_jobs() {
    Jobs jobs;
    if (const auto& special = part_.special) {
      const Box window = special_window(*special, window_);
      special_ = Array<uint8_t>::empty(window.shape());
      for (const Box& piece : split(window, special->layer.bands[0].blocks.tile))
        jobs.push_back([this, piece, out = special_.window(within(piece, window))] {
          decode_special(loaded_, piece, out);
        });
    }
    if (part_.corrections) {
      corrections_ = sparse_zeros(box_.shape());
      for (const Sparse::Piece& piece : part_.corrections->pieces(box_))
        jobs.push_back([this, piece] { add(*part_.corrections, piece, corrections_, 1); });
    }
    return jobs;
  }

  // `cells` hold the box.
  void add(const Sparse& sparse, const Sparse::Piece& piece, Cells<void> cells, int size) const {
    const Index shape = piece.entries.shape();
    const auto lists = Array<int32_t>::empty({3, 1, 1, shape[kX]});
    for (int band = 0; band < 3; ++band)
      loaded_.decode(sparse.layer, size_t(band), piece.entries.start,
                     {lists.row(band, 0, 0), shape, c_strides(shape)});
    sparse.scatter(piece, lists.data, cells.window(within(piece.cells, box_), size), size);
  }

  void decode_lattice(const Progress& progress) {
    run(side_jobs(), workers_, progress.standing());
    const auto decode = [this](const Box& blocks) {
      const Box piece = intersection(blocks, box_), decoded = part_.special ? blocks : piece;
      Array<int32_t> bands[3];
      const size_t count = part_.values.bands.size();
      for (size_t band = 0; band < count; ++band) {
        bands[band] = Array<int32_t>::empty(decoded.shape());
        loaded_.decode(part_.values, band, decoded.start, bands[band], {}, special_in(decoded));
        bands[band] = bands[band].window(within(piece, decoded));
      }
      Words<const int32_t> words{bands[0], {}, {}};
      if (part_.grid.low_bits) words.low = bands[1];
      if (part_.grid.has_signs()) words.signs = bands[count - 1];
      finish(piece, words);
    };
    workers_.each(split(window_, part_.values.block(), task_cells_), decode, progress);
  }

  void decode_pyramid(const Progress& progress) {
    const Pyramid& pyramid = *part_.pyramid;
    const Synthesis synthesis = synthesise(pyramid, 0, 0, pyramid.windows(box_), side_jobs(),
                                           workers_, progress.between(0, 0.7));
    const auto merge = [&](const Box& piece) {
      const auto points = Array<int32_t>::empty(piece.shape());
      synthesis.merge(piece, points);
      finish(piece, {points, {}, {}});
    };
    workers_.each(split(box_, {1, 2, 2, 2}, kTaskCells / 4), merge, progress.between(0.8, 1));
  }

  // Decodes a level and all below it, beside other `jobs`. The pyramid's bands are the layer's from
  // `first_band` on. Each level's memory is freed once the one above has what it needs.
  Synthesis synthesise(const Pyramid& pyramid, size_t first_band, size_t level,
                       const std::vector<Box>& windows, Jobs jobs, Workers& given,
                       const Progress& progress) const {
    Workers alone;
    const bool is_small = cell_count(pyramid.shapes()[level]) < kMinSharedCells;
    Workers& workers = is_small && !part_.values.use ? alone : given;
    const auto& details = pyramid.details(level);
    std::vector<Box> shares{windows[level + 1]};
    for (const auto& it : details) shares.push_back(intersection(shares[0], whole(it.shape)));
    std::vector<Index> shapes;
    for (const Box& share : shares) shapes.push_back(share.shape());
    std::vector<Array<int32_t>> halves = empty_bands(shapes);

    const auto add_band = [&](size_t leaf, size_t half) {
      const auto& [geometry, quantiser] = pyramid.leaves()[leaf];
      const size_t band = first_band + leaf;
      const Cells<int32_t>& cells = halves[half];
      for (const Box& piece :
           split(shares[half], part_.values.bands[band].blocks.tile, task_cells_))
        jobs.push_back([this, band, start = piece.start, by = quantiser,
                        out = cells.window(within(piece, shares[half]))] {
          loaded_.decode(part_.values, band, start, out, by);
        });
    };
    // The longest jobs come first: what lies below, or the band with the most bits per cell.
    if (level + 1 < pyramid.levels().size())
      jobs.push_back([&] {
        synthesise(pyramid, first_band, level + 1, windows, {}, workers, progress.standing())
            .merge(shares[0], halves[0], workers);
      });
    else
      add_band(pyramid.leaves().size() - 1, 0);
    for (size_t half = 1; half < halves.size(); ++half) {
      const Pyramid::Detail& detail = details[half - 1];
      if (!detail.branch) {
        add_band(detail.first_band, half);
        continue;
      }
      jobs.push_back([&, half] {
        const Pyramid::Detail& it = details[half - 1];
        synthesise(*it.branch, first_band + it.first_band, 0, it.branch->windows(shares[half]), {},
                   workers, progress.standing())
            .merge(shares[half], halves[half], workers);
      });
    }
    run(jobs, workers, progress);
    return {pyramid, level, shares[0], std::move(halves), workers};
  }

  Cells<const uint8_t> special_in(const Box& piece) const {
    return special_.broadcast(window_.shape()).window(within(piece, window_));
  }

  void finish(const Box& piece, Words<const int32_t> words) const {
    const std::vector<uint64_t> none;
    const Box placed = within(piece, box_);
    const int size = part_.grid.size;
    const Cells<void> out = out_.window(placed, size);
    const Cells<const uint8_t> special = special_in(piece);
    kernels().reconstruct(part_.grid, words, corrections_.Cells<int8_t>::window(placed), special,
                          part_.special ? part_.special->palette : none, out);
    if (part_.point_offsets)
      (size == 1   ? add_offsets<uint8_t>
       : size == 2 ? add_offsets<uint16_t>
       : size == 4 ? add_offsets<uint32_t>
                   : add_offsets<uint64_t>)(loaded_.point_offsets(), words.high, special, out);
    if (const auto& it = part_.progression)
      it->fill(part_.grid, words.high, special, piece.start, out);
    if (mask_) write_mask(masked_ ? special : Cells<const uint8_t>(), mask_.window(placed));
    if (mask_ && marks_classes_) mark_classes(special, mask_.window(placed));
    if (mask_ && part_.transparent()) mark_transparent(special, mask_.window(placed));
  }

  static void mark_classes(Cells<const uint8_t> special, Cells<uint8_t> mask) {
    const int64_t width = mask.shape[kX], stride = mask.stride[kX];
    each_row(mask.shape, [=](int64_t b, int64_t z, int64_t y) {
      const uint8_t* __restrict kinds = special.row(b, z, y);
      uint8_t* __restrict row = mask.row(b, z, y);
      for (int64_t x = 0; x < width; ++x)
        row[x * stride] |= uint8_t(kClassMark * (bool(kinds[x]) & !row[x * stride]));
    });
  }

  void mark_transparent(Cells<const uint8_t> special, Cells<uint8_t> mask) const {
    const int64_t width = mask.shape[kX], stride = mask.stride[kX];
    const auto transparent = uint8_t(part_.transparent());
    each_row(mask.shape, [=](int64_t b, int64_t z, int64_t y) {
      const uint8_t* __restrict kinds = special.row(b, z, y);
      uint8_t* __restrict row = mask.row(b, z, y);
      for (int64_t x = 0; x < width; ++x)
        row[x * stride] = kinds[x] == transparent ? kTransparentMark : row[x * stride];
    });
  }

  static void write_mask(Cells<const uint8_t> special, Cells<uint8_t> mask) {
    const int64_t width = mask.shape[kX], stride = mask.stride[kX];
    each_row(mask.shape, [=](int64_t b, int64_t z, int64_t y) {
      const uint8_t* kinds = special.row(b, z, y);
      uint8_t* row = mask.row(b, z, y);
      if (stride != 1)
        for (int64_t x = 0; x < width; ++x) row[x * stride] = kinds && kinds[x] == 1;
      else if (kinds)
        convert_row(kinds, row, width, [](uint8_t kind) { return uint8_t(kind == 1); });
      else
        std::memset(row, 0, size_t(width));
    });
  }

  const LoadedPart& loaded_;
  const CodedPart& part_;
  const Box box_, window_;
  const Cells<void> out_;
  const Cells<uint8_t> mask_;
  const bool masked_, marks_classes_;
  Workers& workers_;
  const int64_t task_cells_;
  Array<uint8_t> special_;
  Array<int8_t> corrections_;
};

// As if no level were freed.
int64_t pyramid_cells(const Pyramid& pyramid, const Box& box) {
  const std::vector<Box> windows = pyramid.windows(box);
  int64_t cells = 0;
  for (size_t level = 0; level < pyramid.levels().size(); ++level) {
    cells += cell_count(windows[level + 1].shape());
    for (const Pyramid::Detail& detail : pyramid.details(level)) {
      const Box share = intersection(windows[level + 1], whole(detail.shape));
      cells +=
          cell_count(share.shape()) + (detail.branch ? pyramid_cells(*detail.branch, share) : 0);
    }
  }
  return cells;
}

}  // namespace

void decode_box(const LoadedPart& part, const Box& box, Cells<void> out, Cells<uint8_t> mask,
                Marking marking, Workers& workers, const Progress& progress) {
  BoxDecoder(part, box, out, mask, marking, workers).decode(progress);
  part.release(box);
}

Array<int32_t> decode_level(const LoadedPart& part, const Pyramid& pyramid, size_t first_band,
                            size_t level, const Box& box, Workers& workers) {
  return BoxDecoder(part, box, {}, {}, {}, workers).decode_level(pyramid, first_band, level);
}

Array<int32_t> decode_band(const LoadedPart& part, size_t band, const Box& box, Workers& workers) {
  const CodedPart& coded = part.coded();
  const auto cells = Array<int32_t>::empty(box.shape());
  workers.each(workers.pieces(box, coded.values.bands[band].blocks.tile), [&](const Box& piece) {
    part.decode(coded.values, band, piece.start, cells.window(within(piece, box)),
                coded.pyramid->leaves()[band].quantiser);
  });
  return cells;
}

Array<uint8_t> decode_classes(const LoadedPart& part, const Box& box, Workers& workers) {
  const Layer& layer = part.coded().special->layer;
  const auto classes = Array<uint8_t>::empty(box.shape());
  part.prepare(layer);
  workers.each(split(box, layer.bands[0].blocks.tile), [&](const Box& piece) {
    decode_special(part, piece, classes.window(within(piece, box)));
  });
  return classes;
}

int64_t box_scratch_bytes(const CodedPart& part, const Box& box, int threads) {
  const int64_t window = cell_count(decoded_window(part, box).shape());
  const auto in_pieces = [&](const Index& unit) {
    return std::min(window, 2 * std::max(kTaskCells, cell_count(unit)) * threads);
  };
  int64_t bytes = 4 * part.grid.words() * in_pieces(part.values.block());
  if (part.pyramid) bytes += 4 * pyramid_cells(*part.pyramid, box);
  if (part.special) bytes += window + 4 * in_pieces(part.special->layer.bands[0].blocks.tile);
  if (part.corrections) bytes += window;
  if (part.point_offsets) bytes += 16 * int64_t(part.grid.last + 1);
  for (const auto* sparse : {&part.corrections, &part.patches}) {
    int64_t all = 0, most = 0;
    for (const auto& piece : *sparse ? (*sparse)->pieces(box) : std::vector<Sparse::Piece>())
      all += piece.entries.shape()[kX], most = std::max(most, piece.entries.shape()[kX]);
    bytes += 12 * std::min(all, most * threads);
  }
  return bytes;
}

}  // namespace bpk
