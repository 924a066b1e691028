#include "base/workers.hpp"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>

#ifdef __linux__
#include <sched.h>
#endif

namespace bpk {

struct JobBatch {
  int64_t jobs;
  void (*call)(const void*, int64_t);
  const void* job;
  int64_t next = 0, running = 0, done = 0;
  std::exception_ptr error{};
};

class Workers::Team {
 public:
  explicit Team(int helpers) : most_(size_t(helpers)) {}

  ~Team() {
    std::unique_lock lock(mutex_);
    ending_ = true;
    lock.unlock();
    work_.notify_all();
    for (std::thread& helper : helpers_) helper.join();
  }

  void lead(JobBatch& batch, const Progress& progress) {
    std::unique_lock lock(mutex_);
    open_.push_back(&batch);
    recruit(batch.jobs - 1);
    while (batch.next < batch.jobs) take(batch, lock, &progress);
    while (batch.running) done_.wait(lock);
    if (batch.error) std::rethrow_exception(batch.error);
  }

 private:
  void recruit(int64_t wanted) {
    for (int64_t woken = std::min(wanted, idle_); woken--;) work_.notify_one();
    try {
      for (wanted -= idle_; wanted > 0 && helpers_.size() < most_; --wanted)
        helpers_.emplace_back([this] { serve(); });
    } catch (const std::exception&) {
      most_ = helpers_.size();  // past the system's limit, fewer threads do the same work
    }
  }

  void serve() {
    const DefaultRounding rounding;
    std::unique_lock lock(mutex_);
    while (!ending_) {
      if (open_.empty())
        ++idle_, work_.wait(lock), --idle_;
      else
        take(*open_.back(), lock, nullptr);  // the innermost, for which an outer job waits
    }
  }

  void take(JobBatch& batch, std::unique_lock<std::mutex>& lock, const Progress* progress) {
    const int64_t number = batch.next++;
    const double fraction = double(batch.done + 1) / double(batch.jobs);
    if (batch.next == batch.jobs) close(batch);
    ++batch.running;
    lock.unlock();
    std::exception_ptr error;
    try {
      batch.call(batch.job, number);
      if (progress) progress->report(fraction);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error && !batch.error) batch.error = std::move(error);
    if (batch.error && batch.next < batch.jobs) batch.next = batch.jobs, close(batch);
    ++batch.done;
    if (!--batch.running && !progress) done_.notify_all();
  }

  void close(JobBatch& batch) { open_.erase(std::find(open_.begin(), open_.end(), &batch)); }

  std::mutex mutex_;
  std::condition_variable work_, done_;
  std::vector<JobBatch*> open_;  // with jobs that nobody has taken
  std::vector<std::thread> helpers_;
  size_t most_;
  int64_t idle_ = 0;
  bool ending_ = false;
};

int usable_cores() {
#ifdef __linux__
  if (cpu_set_t set; !sched_getaffinity(0, sizeof set, &set)) return CPU_COUNT(&set);
#endif
  return std::max(int(std::thread::hardware_concurrency()), 1);
}

Workers::Workers(int threads)
    : count_(threads > 0 ? threads : usable_cores()),
      team_(count_ > 1 ? std::make_unique<Team>(count_ - 1) : nullptr) {}

Workers::~Workers() = default;

void Workers::run(int64_t jobs, void (*call)(const void*, int64_t), const void* job,
                  const Progress& progress) {
  if (team_ && jobs > 1) {
    JobBatch batch{jobs, call, job};
    return team_->lead(batch, progress);
  }
  for (int64_t number = 0; number < jobs; ++number) {
    call(job, number);
    progress.report(double(number + 1) / double(jobs));
  }
}

}  // namespace bpk
