#include "program/model.hpp"

#include "base/cache_lock.hpp"
#include "program/sha256.hpp"
#include "program/verified_program.hpp"

namespace bpk {
namespace {

constexpr uint8_t kMagic[] = {0x89, 'B', 'P', 'M'};
constexpr uint64_t kVersion = 1;
constexpr int64_t kMaxBytes = 1 << 21;

constexpr uint8_t kShippedFile[] = {
#include "shipped_model.inc"
};

// It stands at the program's first byte.
Reader open_model(ByteSpan file) {
  constexpr int64_t kStart = sizeof kMagic;
  expect(file.size >= kStart && std::equal(kMagic, kMagic + kStart, file.data),
         "this is not a boundpack model");
  expect(file.size <= kMaxBytes, "the model is too large");
  const ByteSpan frame = file.slice(kStart, file.size - kStart);
  expect(frame.size >= kFrameHead && frame_layout(frame).size == frame.size,
         "the model is damaged");
  Reader reader(frame, 0, "model");
  if (const uint64_t version = reader.uint(); version != kVersion)
    fail(BPK_UNSUPPORTED, "the model has format version " + std::to_string(version) +
                              ", and this boundpack reads " + std::to_string(kVersion) +
                              ": upgrade boundpack");
  return reader;
}

ByteSpan take_program(Reader& reader) { return reader.take(reader.up_to(INT64_MAX)); }

bool same_bytes(ByteSpan a, ByteSpan b) {
  return std::equal(a.data, a.data + a.size, b.data, b.data + b.size);
}

// The chunks of a store are streams of their own, and would each verify the same program again.
struct Cache {
  std::shared_ptr<const Model> shipped;
  std::array<std::shared_ptr<const VerifiedProgram>, 8> programs;  // the latest first
};

// Under lock_caches(). It is never destroyed, since threads may still be reading at exit.
Cache& cache() {
  static Cache* it = nullptr;
  return it ? *it : *(it = new Cache);
}

std::shared_ptr<const VerifiedProgram> cached_program(ByteSpan bytes) {
  const auto lock = lock_caches();
  for (const auto& program : cache().programs)
    if (program && same_bytes(program->bytes(), bytes)) return program;
  return nullptr;
}

std::shared_ptr<const VerifiedProgram> verified(ByteSpan bytes) {
  std::shared_ptr<const VerifiedProgram> program = cached_program(bytes);
  if (program) return program;
  // A trained model has the shipped network's very bytes.
  Reader shipped = open_model({kShippedFile, sizeof kShippedFile});
  const bool is_network = same_bytes(bytes, take_program(shipped));
  try {
    program = std::make_shared<const VerifiedProgram>(bytes, is_network);
  } catch (const ir::ProgramError& error) {
    fail(BPK_CORRUPT, std::string("the model's program is refused: ") + error.what());
  }
  const auto lock = lock_caches();
  auto& programs = cache().programs;
  std::move_backward(programs.begin(), programs.end() - 1, programs.end());
  return programs[0] = program;
}

}  // namespace

Model::Model(ByteSpan file) {
  Reader reader = open_model(file);
  program_ = verified(take_program(reader));
  const std::vector<ir::Range>& ranges = program_->parameter_ranges();
  for (std::vector<int32_t>& row : parameters_)
    for (int64_t value : reader.signed_numbers(int64_t(ranges.size()), 32))
      row.push_back(int32_t(value));
  reader.finish();
  for (const std::vector<int32_t>& row : parameters_)
    for (size_t at = 0; at < row.size(); ++at)
      expect(ranges[at].holds(row[at]), "a parameter of the model is out of its range");
  fingerprint_ = sha256(file);
}

std::shared_ptr<const Model> Model::shipped() {
  if (const auto lock = lock_caches(); cache().shipped) return cache().shipped;
  const auto model = std::make_shared<const Model>(ByteSpan(kShippedFile, sizeof kShippedFile));
  const auto lock = lock_caches();
  return cache().shipped = model;
}

ByteSpan Model::program_bytes() const { return program_->bytes(); }

std::vector<int32_t> Model::parameters(int kind, const ParameterChanges& changes) const {
  require(kind >= 0 && kind < kBandKinds, "there is no such kind of band");
  std::vector<int32_t> row = parameters_[kind];
  if (!changes.step) return row;
  expect(changes.amounts.size() == row.size(), "a part's changes do not fit its model");
  for (size_t at = 0; at < row.size(); ++at) {
    const auto [low, high] = program_->parameter_ranges()[at];
    row[at] = int32_t(std::clamp(row[at] + changes.step * changes.amounts[at], low, high));
  }
  return row;
}

std::shared_ptr<const Program> Model::load(int kind, const ParameterChanges& changes) const {
  return program_->load(parameters(kind, changes));
}

std::string hexadecimal(const Fingerprint& fingerprint) {
  std::string digits;
  for (uint8_t byte : fingerprint)
    for (int digit : {byte >> 4, byte & 15}) digits += "0123456789abcdef"[digit];
  return digits;
}

}  // namespace bpk
