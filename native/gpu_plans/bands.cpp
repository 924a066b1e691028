#include "bands.hpp"

#include <numeric>

#include "program/model.hpp"

namespace bpk::gpu {
namespace {

constexpr int64_t kProgramSlowness = 8;  // about, for each cell

// Blocks that one kernel takes, and that are about as long.
struct BlockList {
  Code kernel;
  int64_t length;
  std::vector<std::array<int64_t, 6>> records;
};

// A processor's workgroups are neighbours in the list, and neighbouring blocks are alike. Steps of
// the golden ratio give each processor its share of the slow ones.
void add_shuffled(Plan& plan, const BlockList& list, const LayerUse& use) {
  const int64_t count = int64_t(list.records.size());
  int64_t stride = count * 618 / 1000;
  while (std::gcd(stride, count) != 1) ++stride;
  plan.tasks.push_back(
      {use.stage, list.kernel, count, plan.end(), list.length, use.is_aside, use.patterns >= 0});
  for (int64_t done = 0, at = 0; done < count; ++done, at = (at + stride) % count)
    plan.record(list.records[size_t(at)]);
}

class LayerPlanner {
 public:
  // `wanted` has a flag for each of the layer's blocks, which begin at `start` in the stream.
  LayerPlanner(Plan& plan, const Layer& layer, const LayerUse& use, const uint8_t* wanted,
               int64_t start, int64_t workgroup_bytes)
      : plan_(plan),
        layer_(layer),
        use_(use),
        wanted_(wanted),
        start_(start),
        workgroup_bytes_(workgroup_bytes) {
    parameters_.fill(-1);
  }

  int64_t add_band(size_t number, const Window& window) {
    const Band& band = layer_.bands[number];
    const Box& box = window.box;
    if (!band.span()) {
      const auto [step, bias] = window.quantiser;
      const int64_t value = int64_t(band.low) * step + std::clamp(band.low, -1, 1) * bias;
      plan_.fill(window.target, cell_count(box.shape()), value);
      return -1;
    }
    const bool has_program = layer_.uses_model(number);
    Geometry one_batch = band.geometry();
    one_batch.block[kBatch] = 1;
    const Index largest = intersection(whole(one_batch.block), whole(one_batch.shape)).shape();
    const bool wide = has_program || needs_wide_history(band);
    const History history = History::fitting(band.layout(), largest[kX], wide);
    const bool spilled =
        has_program || 4 * history.words() + kOtherWorkgroupBytes > workgroup_bytes_;
    const int64_t touched =
        Tiling(cover(box, band.blocks.tile, band.blocks.shape).shape(), band.blocks.tile).size();
    Numbers weights = band.weights();
    weights.resize(stencil(band.layout()).size());

    const int64_t tables = has_program ? 0 : tables_for(number);
    const int64_t parameters = has_program ? parameters_for(band) : 0;
    const int64_t job = record_window(band, window);
    plan_.record({tables, use_.holes, plan_.reserve(spilled * touched * history.words()), band.low,
                  band.high, band.residual_cap(), band.anchored, band.precision,
                  window.quantiser.step, window.quantiser.bias, use_.patterns, use_.last_point});
    plan_.record(weights);
    if (has_program) record_program(number, box, parameters, touched, one_batch);

    const bool holes = use_.holes >= 0, direct = use_.patterns >= 0;
    const bool details = is_plain_detail(band);
    const Code form = Code(has_program ? Family::kProgram : Family::kBlocks)
                          .with(history.layout, history.broad, wide, holes);
    const int64_t length = cell_count(largest) * (has_program ? kProgramSlowness : 1);
    int64_t place = -1;  // among the touched blocks
    band.blocks.each_touching(box.start, box.shape(), [&](int64_t block, const Index&) {
      ++place;
      if (!wanted_[layer_.first_rows[number] + block]) return;
      const BlockRecord& it = layer_.rows(number)[block];
      BlockList& list = has_program ? list_for(form, length)
                        : !it.states
                            ? list_for(Code(Family::kUnpack).with(direct), 0)
                            : list_for(form.with(spilled, it.states == 1, details, direct), length);
      const int64_t start = it.words ? plan_.place_of(start_ + it.start) : 0;
      list.records.push_back({job, place, start, it.words, it.states, it.seed});
    });
    return job;
  }

  void finish() {
    for (const BlockList& list : lists_) add_shuffled(plan_, list, use_);
  }

 private:
  BlockList& list_for(Code kernel, int64_t length) {
    for (BlockList& it : lists_)
      if (it.kernel.digits() == kernel.digits() && bit_length(it.length) == bit_length(length))
        return it;
    return lists_.emplace_back(BlockList{kernel, length, {}});
  }

  int64_t record_window(const Band& band, const Window& window) {
    const Index start = window.box.start, extent = window.box.shape();
    const int64_t plane = extent[kY] * extent[kX];
    const int64_t address =
        plan_.record({window.target, extent[kZ] * plane, plane, extent[kX], start[kBatch]});
    for (const Index& it : {start, extent, band.blocks.shape, band.blocks.tile})
      plan_.record({it[kZ], it[kY], it[kX]});
    return address;
  }

  // They are built once some band has a block that may need them.
  int64_t tables_for(size_t band) {
    const auto has_states = [](const BlockRecord& it) { return it.states > 0; };
    if (tables_ >= 0 || std::none_of(layer_.rows(band), layer_.rows(band + 1), has_states))
      return tables_;
    const Tables& tables = layer_.tables;
    tables_ = plan_.reserve(kTableRows * kTableRowWords);
    const int64_t job = plan_.record({tables_, int64_t(tables.resolutions.size())});
    for (const Numbers* list : {&tables.counts, &tables.resolutions, &tables.changes})
      plan_.record(*list);
    plan_.tasks.push_back({kPrepare, Code(Family::kTables), kTableRows, job});
    return tables_;
  }

  int64_t parameters_for(const Band& band) {
    const int kind = kind_of(band.geometry());
    if (parameters_[kind] < 0)
      parameters_[kind] = plan_.record(plan_.model->parameters(kind, layer_.use->changes[kind]));
    return parameters_[kind];
  }

  void record_program(size_t number, const Box& box, int64_t parameters, int64_t touched,
                      const Geometry& one_batch) {
    const Tiling& blocks = layer_.bands[number].blocks;
    const auto [near_weight, far_weight] = *layer_.use->bands[number];
    const int64_t steps = one_batch.schedule().steps + kStretch;
    const int64_t earlier = blocks.tile[kBatch] > 1 ? 2 * kLanes * steps : 0;
    plan_.record({parameters, blocks.tile[kBatch], blocks.shape[kBatch], box.shape()[kBatch],
                  near_weight, far_weight, plan_.reserve(touched * earlier), earlier});
  }

  Plan& plan_;
  const Layer& layer_;
  const LayerUse& use_;
  const uint8_t* const wanted_;
  const int64_t start_, workgroup_bytes_;
  int64_t tables_ = -1;
  std::array<int64_t, kBandKinds> parameters_;
  std::vector<BlockList> lists_;
};

}  // namespace

Frame Frame::dense(const Box& box, int64_t address) {
  const auto [batches, depth, height, width] = box.shape();
  Frame frame{0, {depth * height * width * (batches > 1), height * width * (depth > 1), width, 1}};
  frame.origin = address - frame.place_of(box.start);
  return frame;
}

int64_t Frame::place_of(const Index& cell) const {
  return std::inner_product(cell.begin(), cell.end(), strides.begin(), origin);
}

int64_t BandPlanner::add(const Layer& layer, const std::vector<Window>& windows,
                         const LayerUse& use) {
  const uint8_t* wanted = selection_.blocks().data();
  int64_t start = part_.payload_start, job = -1;
  for (const Layer* earlier : part_.coded->layers()) {
    if (earlier == &layer) break;
    wanted += earlier->index.size(), start += earlier->payload_size();
  }
  LayerPlanner planner(plan_, layer, use, wanted, start, workgroup_bytes_);
  for (size_t band = 0; band < windows.size(); ++band) job = planner.add_band(band, windows[band]);
  planner.finish();
  return job;
}

}  // namespace bpk::gpu
