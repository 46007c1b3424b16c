#pragma once

#include <atomic>

#include "read/job.hpp"

namespace fastchunk {

// Maps the memory of a new result ahead of the writes. Left to page faults, it would be mapped a
// page at a time, and threads that touch the same huge page would each clear one, all but one in
// vain. Mapping it beforehand is up to 1.7 times faster.
class NewPages {
 public:
  explicit NewPages(const Job& job);

  // Returns zero if there is nothing to map.
  size_t useful_threads() const;
  // Every thread calls this before its first task. It starts where its tasks do, so that on a
  // machine with several sockets the memory lies near the thread that fills it.
  void map(Tasks& tasks);

 private:
  const Job& job_;
  std::vector<std::atomic<bool>> is_claimed_;  // for each step
};

}  // namespace fastchunk
