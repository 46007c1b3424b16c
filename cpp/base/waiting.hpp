// Tells storage that makes a thread wait from storage that is cached.
#pragma once

#include <chrono>

#include "base/per_thread.hpp"

namespace fastchunk {

// What the current thread has spent asleep in calls to the file system.
struct Waits {
  std::chrono::nanoseconds total{};
  long sleeps_seen = 0;
};

// Makes a call to the file system that moves `bytes`, and adds to the thread's Waits if it waited.
template <class Call>
auto noting_waits(size_t bytes, const Call& call) {
  // From the page cache, a call takes microseconds and moves well over a byte in a nanosecond.
  const std::chrono::nanoseconds usual(150'000 + bytes);
  const auto start = std::chrono::steady_clock::now();
  const auto result = call();
  if (const auto taken = std::chrono::steady_clock::now() - start; taken > usual) {
    const int error = errno;
    // A thread that was only pushed off its core has not slept.
    Waits& waits = per_thread<Waits>();
    const long sleeps = system::sleeps_of_thread();
    if (sleeps != waits.sleeps_seen) waits = {waits.total + taken, sleeps};
    errno = error;
  }
  return result;
}

}  // namespace fastchunk
