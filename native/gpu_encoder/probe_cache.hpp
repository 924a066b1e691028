// The cells that have been asked for, and as far as they are fetched their patterns.
#pragma once

#include <cstdint>
#include <vector>

#include "cuda/jobs.cuh"

namespace bpk::gpu {

class ProbeCache {
 public:
  // Zero if the cell is missing.
  uint64_t pattern(const void* cell, int size) {
    if (2 * probes_.size() >= slots_.size()) grow();
    uint32_t& slot = slot_of(cell);
    if (!slot) probes_.push_back({cell, jobs::Long(size)}), slot = uint32_t(probes_.size());
    return slot <= fetched_ ? probes_[slot - 1].pattern : 0;
  }

  size_t missing() const { return probes_.size() - fetched_; }
  const jobs::Probe* first_missing() const { return probes_.data() + fetched_; }
  void fill_in(const jobs::Probe* fetched) {
    while (missing()) probes_[fetched_++] = *fetched++;
  }
  void clear() { probes_.clear(), slots_.clear(), fetched_ = 0; }

 private:
  uint32_t& slot_of(const void* cell) {
    size_t at = size_t(uint64_t(reinterpret_cast<uintptr_t>(cell)) * 0x9E3779B97F4A7C15 >> 32);
    while (slots_[at &= slots_.size() - 1] && probes_[slots_[at] - 1].cell != cell) ++at;
    return slots_[at];
  }

  void grow() {
    slots_.assign(std::max<size_t>(8 * slots_.size(), 1 << 10), 0);
    for (size_t number = 0; number < probes_.size(); ++number)
      slot_of(probes_[number].cell) = uint32_t(number + 1);
  }

  std::vector<jobs::Probe> probes_;
  std::vector<uint32_t> slots_;  // numbers of probes, from 1
  size_t fetched_ = 0;
};

}  // namespace bpk::gpu
