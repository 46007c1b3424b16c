#pragma once

#include <atomic>

#include "read/job.hpp"

namespace fastchunk {

// Prefaults the pages of a newly allocated result, which is up to 1.7 times faster than taking a
// page fault on each first write. It also keeps several threads from faulting on the same huge
// page, in which case the kernel zeroes a page for each of them and keeps only one.
class NewPages {
 public:
  explicit NewPages(const Job& job);

  // Returns how many threads can usefully prefault pages, or zero if there is nothing to prefault.
  size_t useful_threads() const;
  // Prefaults the pages that no other thread has claimed. Every thread calls this before its first
  // task. It starts at the part of the result that its own tasks will fill, so that on a NUMA
  // machine that memory is local to the thread.
  void map(Tasks& tasks);

 private:
  const Job& job_;
  std::vector<std::atomic<bool>> is_claimed_;  // for each step
};

}  // namespace fastchunk
