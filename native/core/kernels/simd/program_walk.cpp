// Works out what a program is told about each cell.
#include "program_blocks.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

INLINE Ints within(Ints a, int32_t most) { return clamp(a, -most, most); }

}  // namespace

Walk::Walk(const ProgramBand& band, Cells<const int32_t> values, Cells<const uint8_t> holes)
    : band_(band), program_(band.program.start()), values_(values), holes_(holes) {
  for (int input : band.program.inputs) used_ |= uint64_t(1) << input;
}

void Walk::remember(const LaneRow& mask) {
  const Evaluator& program = *program_;
  for (int i = 0; i < kMemories; ++i)
    EACH(v, kRowVectors)
      memory_[i][v] =
          select(mask[v], within(program.output(kNextMemory + i)[v], kMaxMemory), memory_[i][v]);
}

// A cell's note is twice its error, plus one. So it is zero just where no cell was coded.
template <class Model>
INLINE void Walk::look_around(const Model& model) {
  LaneRow absent = {}, prediction;
  LaneRow* const inputs = &program_->input(0);
  const uint64_t used = used_;
  EACH(v, kRowVectors) prediction[v] = inputs[kPrediction][v];
  ROLLED(i, 0, kNeighbours) {
    const auto [values, notes] = model.neighbour(band_.neighbours[i]);
    if (i < 4)
      EACH(v, kRowVectors) absent[v] |= (Model::at(notes, v) == 0) & (1 << i);
    if (used >> (kErrors + i) & 1)
      EACH(v, kRowVectors) inputs[kErrors + i][v] = Model::at(notes, v) >> 1;
    if (used >> (kDifferences + i) & 1)
      EACH(v, kRowVectors)
        inputs[kDifferences + i][v] = within(Model::at(values, v) - prediction[v], kMaxDifference) &
                                      ~(Model::at(notes, v) == 0);
  }
  EACH(v, kRowVectors) inputs[kAbsent][v] = absent[v];
}

template <class Model>
void Walk::run_batch(Model& model, int steps, bool first, int32_t* series, Visitor& visitor) {
  alignas(32) int32_t known[LongWords::kSteps * kLanes];
  Evaluator& program = *program_;
  const auto [near_weight, far_weight] = band_.batch_weights;
  for (int step = 0; step < steps; ++step) {
    LaneRow rest, values = {}, notes, fraction, prediction;
    LaneRow* const earlier = earlier_ ? earlier_ + 2 * step : nullptr;
    model.enter(step);
    model.predict_floor(rest);
    Ints busy{};
    EACH(v, kRowVectors) {
      const Ints near = earlier ? earlier[0][v] : Ints{}, far = earlier ? earlier[1][v] : Ints{};
      const Ints eighths = (rest[v] &= 7) + 4 + ((near * near_weight + far * far_weight) >> 6);
      prediction[v] = min(max(model.prediction[v] + (eighths >> 3), model.low), model.high);
      program.input(kPrediction)[v] = prediction[v];
      program.input(kFraction)[v] = fraction[v] = (eighths & 7) - 4;
      program.input(kBelow)[v] = prediction[v] - model.low;
      program.input(kAbove)[v] = model.high - prediction[v];
      program.input(kEarlier)[v] = near, program.input(kEarlier + 1)[v] = far;
      EACH(i, kMemories) program.input(kMemory + i)[v] = memory_[i][v];
      busy |= model.coded[v];
    }
    if (values_) std::memcpy(values, model.skewed(series, step, known), sizeof values);
    if (any(busy)) {
      look_around(model);
      visitor.visit(model.coded, values);
    }
    EACH(v, kRowVectors) {
      notes[v] = (within(values[v] - prediction[v], kMaxDifference) * 8 - fraction[v]) * 2 + 1;
      if (!earlier) continue;
      const Ints error = within(values[v] - model.prediction[v], kMaxDifference) * 8 - rest[v];
      const Ints near = error & model.coded[v];
      earlier[1][v] = first ? near : earlier[0][v], earlier[0][v] = near;
    }
    model.record_notes(values, notes);
    if (!values_) model.unskew(step, series);
  }
}

void Walk::run(const Index& origin, const Index& extent, int32_t seed, Visitor& visitor) {
  const Band& band = band_.band;
  const Schedule schedule(band.layout(), extent);
  std::memset(memory_, 0, sizeof memory_);
  earlier_ = extent[0] > 1 ? earlier_memory_.zeros<LaneRow>(2 * schedule.steps) : nullptr;
  int32_t* series = workspace_.series.reserve<int32_t>(kLanes * schedule.series_stride());
  for (Index at = origin; at[0] < origin[0] + extent[0]; ++at[0]) {
    if (values_)
      schedule.each_row([&](int z, int y, int x, int length, int place) {
        copy_run(values_.row(at[0], at[1] + z, at[2] + y) + at[3] + x, length, series + place);
      });
    const int32_t* holes = skew_holes<int32_t>(schedule, holes_, at, workspace_);
    with_borders(band, holes, [&](auto anchored, auto holed) {
      Wavefront<LongWords, kLanes, anchored, holed> model(band, schedule, 0, seed, holes,
                                                          workspace_);
      run_batch(model, schedule.steps, at[0] == origin[0], series, visitor);
    });
    visitor.batch_done(at[0], series);
  }
}

void Runnable::run_lanes(const int32_t* in, int64_t count, int32_t* out) const {
  const auto evaluator = start();
  for (int64_t first = 0; first < count; first += kLanes) {
    const size_t size = 4 * std::min<int64_t>(kLanes, count - first);
    for (int input : inputs) std::memcpy(evaluator->input(input), in + input * count + first, size);
    evaluator->run_early();
    evaluator->run_late();
    for (size_t output = 0; output < outputs.size(); ++output)
      std::memcpy(out + output * count + first, evaluator->output(int(output)), size);
  }
}

}  // namespace bpk::BOUNDPACK_ISA
