#pragma once

#include "read/worker.hpp"

namespace fastchunk {

// Decides how many threads share a job, and into how many portions each chunk is cut.
class Schedule {
 public:
  // `work` is the job's estimated time, expressed as the number of bytes that LZ4 would decode in
  // that time. If it is not given, it is estimated from the job's chunks.
  explicit Schedule(const Job& job, std::optional<size_t> work = std::nullopt);

  size_t work() const { return work_; }
  size_t portions() const { return portions_; }
  Threads threads() const { return threads_; }
  bool streaming() const { return streaming_; }

  // Calls `task(worker, i)` for every i below `count`. Each row of the table must be opened by
  // `uses` tasks. Returns the chunks whose blob was not available.
  std::vector<int64_t> each(size_t count, Threads threads, size_t uses,
                            const std::function<void(Worker&, size_t)>& task) const;

 private:
  size_t estimate_work() const;
  size_t portions_for(size_t work) const;

  const Job& job_;
  CachedChunks cached_;
  size_t work_;
  bool streaming_;
  Threads threads_;
  size_t portions_ = 1;
  bool divides_after_checksums_ = false;
};

}  // namespace fastchunk
