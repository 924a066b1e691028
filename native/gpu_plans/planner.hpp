// Turns one call's reads into batches, a few parts ahead at a time.
#pragma once

#include <deque>
#include <functional>

#include "batch.hpp"

namespace bpk::gpu {

class Planner {
 public:
  // For a stream that is neither uploaded nor in memory. Only the calling thread uses it.
  using FetchPart = std::function<SharedPart(int64_t owner, int64_t number)>;

  Planner(std::vector<Read> reads, Setting setting, int threads);

  std::optional<Batch> next(const FetchPart& fetch);
  // The fraction of the work that the batches so far hold.
  double done() const { return done_; }
  // The read that the last exception came from.
  int64_t failed() const { return failed_; }

 private:
  // What a read takes from one tile.
  struct Share {
    int64_t owner, tile;
    std::vector<Taken> sides;
    double start, stop;  // as fractions of the work
    std::vector<SharedPart> parts{};
    std::vector<Piece> pieces{};
    size_t taken = 0;
    std::exception_ptr error{};
  };

  void plan_ahead(const FetchPart& fetch);
  void begin_read();
  Share next_share();
  void plan(Share& share) const;

  const std::vector<Read> reads_;
  Setting setting_;
  const int threads_;
  std::deque<Share> planned_;
  // The read whose tiles come next, and for each of its axes the tiles that it touches.
  int64_t owner_ = -1, tile_ = 0, tiles_ = 0;
  std::vector<std::vector<std::pair<int64_t, Taken>>> crossed_;
  double done_ = 0;
  int64_t failed_ = 0;
};

}  // namespace bpk::gpu
