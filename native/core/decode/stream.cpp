#include "decode/stream.hpp"

#include "base/cache_lock.hpp"

namespace bpk {
namespace {

constexpr size_t kPartsCached = 64;
constexpr int64_t kEntriesBytes = 4 * (kContexts + 1) * kEntryStride;

}  // namespace

OpenPart::OpenPart(ByteSpan frame, int64_t start, const Header& header, int64_t number,
                   Allowance allowance)
    : Part(Part::read(frame, header, number, allowance)),
      number(number),
      shape(header.part_region(number).shape),
      payload_start(start + frame.size),
      memory(allowance.taken() + (coded ? kEntriesBytes * int64_t(coded->layers().size()) : 0)) {}

OpenPart::~OpenPart() {
  for (const auto& it : entries_) delete it.load();
}

const int32_t* OpenPart::entries(size_t place, const Layer& layer) const {
  const std::vector<int32_t>* found = entries_[place];
  if (found) return found->data();
  // Threads that meet here each build them, so that none waits for a lock that a fork may strand.
  auto built = std::make_unique<const std::vector<int32_t>>(layer.tables.decoder_entries());
  if (entries_[place].compare_exchange_strong(found, built.get())) found = built.release();
  return found->data();
}

SharedPart PartCache::find(int64_t number) {
  const auto lock = lock_caches();
  const auto it = std::find_if(parts_.begin(), parts_.end(),
                               [number](const SharedPart& part) { return part->number == number; });
  if (it == parts_.end()) return nullptr;
  std::rotate(it, it + 1, parts_.end());
  return parts_.back();
}

void PartCache::add(SharedPart part, Budget budget) {
  std::vector<SharedPart> dropped;  // which are freed once the lock is
  const auto lock = lock_caches();
  int64_t memory = part->memory;
  for (const SharedPart& it : parts_) {
    if (it->number == part->number) return;
    memory += it->memory;
  }
  while (!parts_.empty() && (parts_.size() >= kPartsCached || memory > budget.share())) {
    memory -= parts_.front()->memory;
    dropped.push_back(std::move(parts_.front()));
    parts_.erase(parts_.begin());
  }
  parts_.push_back(std::move(part));
}

}  // namespace bpk

bpk_stream::bpk_stream(bpk::ByteSpan head, int64_t total)
    : head(head),
      total(total),
      header(bpk::Header::read(head)),
      header_end(bpk::Header::size_of(head)),
      parts(header.parts()),
      all_parts(header.all_parts()),
      models(header.model.value_or(bpk::Bytes())),
      bytes_used(uint64_t(header_end)) {
  bpk::expect(header.directory_size() <= total - header_end, "the stream is cut short");
  bpk::expect(parts || (total == bpk::kNoEnd ? head.size : total) == header_end,
              "the stream has bytes past its end");
}
