#include "base/workers.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#ifdef __linux__
#include <sched.h>
#endif

namespace bpk {

namespace {

// Waking a thread takes about this long, and many batches are shorter. So a thread looks first.
constexpr std::chrono::microseconds kPatience{300};

// False if it has not come true in time.
template <class Condition>
bool spin_until(Condition condition) {
  if (condition()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  do {
    for (int turn = 0; turn < 64; ++turn) {
#ifdef __SSE2__
      __builtin_ia32_pause();
#endif
      if (condition()) return true;
    }
    std::this_thread::yield();  // in case there are more threads than cores
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

void acquire(std::unique_lock<std::mutex>& lock) {
  if (!spin_until([&] { return lock.try_lock(); })) lock.lock();
}

}  // namespace

struct JobBatch {
  int64_t jobs;
  void (*call)(const void*, int64_t);
  const void* job;
  int64_t next = 0, done = 0;
  std::atomic<int64_t> running{0};
  std::exception_ptr error{};
};

class Workers::Team {
 public:
  explicit Team(int helpers) : most_(helpers) {}

  ~Team() {
    std::unique_lock lock(mutex_);
    ending_ = true, has_news_ = true;
    work_.notify_all();
    while (hired_ > int64_t(helpers_.size())) done_.wait(lock);
    lock.unlock();
    for (std::thread& helper : helpers_) helper.join();
  }

  void lead(JobBatch& batch, const Progress& progress) {
    std::unique_lock lock(mutex_, std::defer_lock);
    acquire(lock);
    open_.push_back(&batch), has_news_ = true;
    wanted_ = std::min(most_, std::max(wanted_, hired_ + batch.jobs - 1 - idle_));
    recruit(lock, batch.jobs - 1);
    while (batch.next < batch.jobs) take(batch, lock, &progress);
    lock.unlock();
    spin_until([&] { return !batch.running; });
    acquire(lock);
    while (batch.running) done_.wait(lock);
    if (batch.error) std::rethrow_exception(batch.error);
  }

 private:
  // Each thread wakes or starts at most two others, which then do the same.
  void recruit(std::unique_lock<std::mutex>& lock, int64_t jobs) {
    for (int64_t woken = std::min<int64_t>({jobs, asleep_, 2}); woken-- > 0;) work_.notify_one();
    for (int started = 0; started < 2 && hired_ < wanted_ && !open_.empty(); ++started) {
      try {
        helpers_.reserve(size_t(hired_ + 1));
      } catch (const std::exception&) {
        return;
      }
      ++hired_, ++idle_;
      lock.unlock();
      std::thread helper;
      try {
        helper = std::thread([this] { serve(); });
      } catch (const std::exception&) {  // past the system's limit, fewer threads do the same work
      }
      acquire(lock);
      if (helper.joinable())
        helpers_.push_back(std::move(helper));
      else
        wanted_ = most_ = --hired_, --idle_;
      if (ending_) done_.notify_all();
    }
  }

  void serve() {
    const DefaultRounding rounding;
    std::unique_lock lock(mutex_, std::defer_lock);
    acquire(lock);
    for (bool is_fresh = true; !ending_;) {
      if (open_.empty()) {
        lock.unlock();
        const bool has_news = spin_until([&] { return has_news_.load(); });
        acquire(lock);
        if (!has_news && !has_news_) ++asleep_, work_.wait(lock), --asleep_, is_fresh = true;
      } else if (std::exchange(is_fresh, false)) {
        recruit(lock, open_.back()->jobs - open_.back()->next - 1);
      } else {
        --idle_;
        take(*open_.back(), lock, nullptr);  // the innermost, for which an outer job waits
        ++idle_;
      }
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
    acquire(lock);
    if (error && !batch.error) batch.error = std::move(error);
    if (batch.error && batch.next < batch.jobs) batch.next = batch.jobs, close(batch);
    ++batch.done;
    if (!--batch.running && !progress) done_.notify_all();
  }

  void close(JobBatch& batch) {
    open_.erase(std::find(open_.begin(), open_.end(), &batch));
    has_news_ = !open_.empty();
  }

  std::mutex mutex_;
  std::condition_variable work_, done_;
  std::vector<JobBatch*> open_;        // with jobs that nobody has taken
  std::atomic<bool> has_news_{false};  // whether there are any, or the team is ending
  std::vector<std::thread> helpers_;
  // Of helpers. The hired ones include those that are being started, and the idle ones the
  // sleeping.
  int64_t most_, wanted_ = 0, hired_ = 0, idle_ = 0, asleep_ = 0;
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
