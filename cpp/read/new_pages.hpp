#pragma once

#include <atomic>

#include "read/job.hpp"

namespace fastchunk {

// Has the system provide the pages of a new result before they are written, which is up to 1.7
// times faster. Otherwise every page costs a fault. And when several threads fault on the same huge
// page, the system zeroes a page for each of them, and then keeps only one.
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
