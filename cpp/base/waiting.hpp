// Measures how long a thread blocks in file system calls, to tell slow storage from the page cache.
#pragma once

#include <cerrno>
#include <chrono>

#include "base/per_thread.hpp"

namespace fastchunk {

// The time that the current thread has spent blocked in file system calls.
struct Waits {
  std::chrono::nanoseconds total{};
  long sleeps_seen = 0;
};

// Runs `call`, a file system call that transfers `bytes` bytes, and returns its result. If the call
// was slow and the thread slept, its duration is added to the thread's Waits.
template <class Call>
auto noting_waits(size_t bytes, const Call& call) {
  // A call served from the page cache takes microseconds, and moves well over a byte per
  // nanosecond.
  const std::chrono::nanoseconds usual(150'000 + bytes);
  const auto start = std::chrono::steady_clock::now();
  const auto result = call();
  if (const auto taken = std::chrono::steady_clock::now() - start; taken > usual) {
    const int error = errno;
    // Count the time only if the thread slept, and not if it was merely preempted.
    Waits& waits = per_thread<Waits>();
    const long sleeps = system::sleeps_of_thread();
    if (sleeps != waits.sleeps_seen) waits = {waits.total + taken, sleeps};
    errno = error;
  }
  return result;
}

}  // namespace fastchunk
