#include "program/models.hpp"

#include "base/cache_lock.hpp"
#include "program/model.hpp"
#include "program/verified_program.hpp"

namespace bpk {
namespace {

// The operations that a band may cost: for each of its bytes, and for each of its cells.
constexpr int64_t kWorkPerByte = 1 << 24, kWorkPerCell = 1 << 16, kWorkPerBand = 1 << 26;
constexpr size_t kMaxNamedModels = 3;  // in a message

bool codes_any_band(const Layer& layer) {
  for (size_t band = 0; band < layer.bands.size(); ++band)
    if (layer.uses_model(band)) return true;
  return false;
}

}  // namespace

void hold_to_work(const Band& band, const BlockRecord* index, const Model& model) {
  const auto [lanes, steps] = band.geometry().schedule();
  int64_t step_work = 0, words = 0;
  for (const BlockRecord* it = index; it != index + band.block_count(); ++it) {
    if (!it->words) continue;
    const int64_t turns = it->states < lanes ? ceil_div(lanes, it->states) : 0;
    step_work += model.program().work() + model.program().late_work() * turns;
    words += it->words;
  }
  const int64_t work = capped_product(kLanes * steps, step_work);
  const int64_t by_cells = capped_product(kWorkPerCell, cell_count(band.blocks.shape));
  const int64_t limit =
      std::min(capped_product(2 * kWorkPerByte, words), capped_sum(by_cells, kWorkPerBand));
  if (work > limit)
    fail(BPK_LIMIT, "the stream's program would take " + with_commas(work) +
                        " operations on one band, past the limit of " + with_commas(limit) +
                        " for its bytes and cells");
}

void Models::add(ByteSpan file) { add(std::make_shared<const Model>(file)); }

void Models::add(std::shared_ptr<const Model> model) {
  const auto lock = lock_caches();
  given_.push_back(std::move(model));
}

std::shared_ptr<const Model> Models::find(const ModelName& name) const {
  if (name.origin == ModelName::kShipped) return Model::shipped();
  auto lock = lock_caches();
  if (name.origin == ModelName::kEmbedded) {
    if (embedded_) return embedded_;
    lock.unlock();
    expect(!embedded_file_.empty(), "a part uses an embedded model, and the stream has none");
    const auto model = std::make_shared<const Model>(embedded_file_);
    lock.lock();
    return embedded_ = model;
  }
  for (const auto& model : given_)
    if (model->fingerprint() == name.fingerprint) return model;
  std::string message = "the stream needs the model with SHA-256 " + hexadecimal(name.fingerprint);
  for (size_t at = 0; at < std::min(given_.size(), kMaxNamedModels); ++at)
    message += ", not " + hexadecimal(given_[at]->fingerprint());
  fail(BPK_NEED_MODEL, message + ": pass that one as model=, or --model");
}

std::shared_ptr<const Model> Models::checked_model(const Layer& layer) const {
  if (!codes_any_band(layer)) return nullptr;
  std::shared_ptr<const Model> model = find(layer.use->name);
  for (size_t number = 0; number < layer.bands.size(); ++number)
    if (layer.uses_model(number)) hold_to_work(layer.bands[number], layer.rows(number), *model);
  return model;
}

BandPrograms Models::programs(const Layer& layer) const {
  BandPrograms programs(layer.bands.size());
  const std::shared_ptr<const Model> model = checked_model(layer);
  std::shared_ptr<const Program> by_kind[kBandKinds];
  for (size_t number = 0; number < programs.size(); ++number) {
    if (!layer.uses_model(number) || !layer.bands[number].span()) continue;
    const int kind = kind_of(layer.bands[number].geometry());
    if (!by_kind[kind]) by_kind[kind] = model->load(kind, layer.use->changes[kind]);
    programs[number] = by_kind[kind];
  }
  return programs;
}

}  // namespace bpk
