// Reports the fraction of a call that is done, and lets its caller cancel it.
#pragma once

#include <thread>

#include "base/errors.hpp"

namespace bpk {

// One for each call. What its callback sees never goes down.
class Reporter {
 public:
  using Callback = int (*)(void* user, double fraction);
  Reporter(Callback callback, void* user) : callback_(callback), user_(user) {}

  // Any thread may call it, but only the calling thread reports.
  void report(double fraction) {
    if (!callback_ || std::this_thread::get_id() != thread_) return;
    reached_ = fraction > 1 ? 1 : fraction > reached_ ? fraction : reached_;
    if (callback_(user_, reached_)) fail(BPK_CANCELLED, "the call was cancelled");
  }

 private:
  const Callback callback_;
  void* const user_;
  const std::thread::id thread_ = std::this_thread::get_id();
  double reached_ = 0;
};

// A stretch of a call. By default it reports to nobody.
class Progress {
 public:
  Progress() = default;
  explicit Progress(Reporter& reporter) : reporter_(&reporter) {}

  void report(double fraction) const {
    if (reporter_) reporter_->report(at(fraction));
  }
  Progress between(double start, double stop) const {
    Progress stretch = *this;
    stretch.start_ = at(start), stretch.stop_ = at(stop);
    return stretch;
  }
  // For work that does not count, but can still be cancelled.
  Progress standing() const { return between(0, 0); }

 private:
  double at(double fraction) const {
    return fraction >= 1 ? stop_ : start_ + fraction * (stop_ - start_);
  }

  Reporter* reporter_ = nullptr;
  double start_ = 0, stop_ = 1;
};

}  // namespace bpk
