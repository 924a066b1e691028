// Threads that live for one call of the library, so that a fork between calls is safe.
#pragma once

#include <cfenv>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "base/boxes.hpp"
#include "base/progress.hpp"

namespace bpk {

// Other libraries may have set the thread to flush subnormals or to round another way.
class DefaultRounding {
 public:
  DefaultRounding() { std::fegetenv(&saved_), std::fesetenv(FE_DFL_ENV); }
  ~DefaultRounding() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

int usable_cores();

// The calling thread works too. Helpers start when they are first needed.
class Workers {
 public:
  // 0 stands for all usable cores.
  explicit Workers(int threads = 1);
  ~Workers();

  int count() const { return count_; }
  // How large the pieces of so many cells should be, if the result does not depend on that.
  int64_t task_cells(int64_t cells) const {
    return count_ == 1 ? kTaskCells
                       : std::clamp(cells / 4 / count_, kTaskCells / 8, kTaskCells / 2);
  }

  std::vector<Box> pieces(const Box& box, const Index& unit = {1, 1, 1, 1}) const {
    return split(box, unit, task_cells(cell_count(box.shape())));
  }

  // Calls job(number) for each number below `jobs`, and returns when all have. A job may call this
  // too. After an exception no further job starts, and the first is thrown again.
  template <class Job>
  void each(int64_t jobs, Job&& job, const Progress& progress = {}) {
    using Bare = std::remove_reference_t<Job>;
    const auto call = [](const void* it, int64_t number) {
      (*static_cast<Bare*>(const_cast<void*>(it)))(number);
    };
    run(jobs, call, &job, progress);
  }

  template <class Item, class Job>
  void each(const std::vector<Item>& items, Job&& job, const Progress& progress = {}) {
    each(int64_t(items.size()), [&](int64_t number) { job(items[size_t(number)]); }, progress);
  }

  // The results, which must have a default value, in the order of the items.
  template <class Item, class Job>
  auto map(const std::vector<Item>& items, Job&& job, const Progress& progress = {}) {
    std::vector<std::invoke_result_t<Job&, const Item&>> results(items.size());
    static_assert(!std::is_same_v<decltype(results), std::vector<bool>>, "bits are not atomic");
    each(
        int64_t(items.size()), [&](int64_t n) { results[size_t(n)] = job(items[size_t(n)]); },
        progress);
    return results;
  }

 private:
  class Team;
  void run(int64_t jobs, void (*call)(const void*, int64_t), const void* job, const Progress&);

  const int count_;
  std::unique_ptr<Team> team_;
};

}  // namespace bpk
