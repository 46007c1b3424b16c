#include "slow_storage.hpp"

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace {

// These are relaxed, so that they do not order the core's threads and hide a race from TSan.
constexpr auto kRelaxed = std::memory_order_relaxed;
std::atomic<bool> is_slow = false;
std::atomic<size_t> waiting = 0;
std::atomic<size_t> most_waiting = 0;

void wait_for_storage() {
  if (!is_slow.load(kRelaxed)) return;
  const size_t count = waiting.fetch_add(1, kRelaxed) + 1;
  size_t most = most_waiting.load(kRelaxed);
  while (most < count && !most_waiting.compare_exchange_weak(most, count, kRelaxed)) {
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  waiting.fetch_sub(1, kRelaxed);
}

}  // namespace

size_t fastchunk::testing::most_waiting_during(const std::function<void()>& action) {
  most_waiting = 0;
  is_slow = true;
  action();
  is_slow = false;
  return most_waiting;
}

extern "C" {

ssize_t __real_pread(int descriptor, void* into, size_t size, off_t offset);
int __real_rename(const char* from, const char* to);

ssize_t __wrap_pread(int descriptor, void* into, size_t size, off_t offset) {
  wait_for_storage();
  return __real_pread(descriptor, into, size, offset);
}

int __wrap_rename(const char* from, const char* to) {
  wait_for_storage();
  return __real_rename(from, to);
}
}
