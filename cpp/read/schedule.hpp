#pragma once

#include "read/worker.hpp"

namespace fastchunk {

// Decides how many threads share a job, and into how many parts each chunk is cut.
class Schedule {
 public:
  // `work` is the job's time, as the number of bytes that LZ4 would decode in it.
  Schedule(const Job& job, size_t work);

  size_t parts() const { return parts_; }
  Threads threads() const { return threads_; }
  bool streaming() const { return streaming_; }

  // Maps a new destination's memory ahead of the writes.
  void populate() const;

  // Calls `task(worker, i)` for every i below `count`, with `uses` tasks opening each row.
  // Returns the chunks that were not at hand.
  std::vector<int64_t> each(size_t count, Threads threads, size_t uses,
                            const std::function<void(Worker&, size_t)>& task) const;

 private:
  const Job& job_;
  bool streaming_;
  Threads threads_;
  size_t parts_ = 1;
};

}  // namespace fastchunk
