// Calls to the operating system, other than for files.
#pragma once

#include <pthread.h>

#include <optional>
#include <string>

#include "base/bytes.hpp"

namespace fastchunk::system {

struct Caches {
  size_t level1;
  size_t level2;
  size_t last_level;
};

Caches caches();

// The lesser of the CPUs in the affinity mask and the cgroup quota, rounded up.
unsigned usable_cpus();

// The tightest CPU quota of this process's cgroups and their ancestors, under a file system root.
std::optional<unsigned> cgroup_cpus(const std::string& root);

// Whether the page at `address` has yet to be given memory.
bool is_untouched(const void* address);

// Gives memory to the whole pages in a range, without writing to them. Only ever a hint.
void populate(uint8_t* address, size_t size);

// Only ever a hint, too.
void prefer_huge_pages(uint8_t* address, size_t size);

// A pointer for each thread, null at first, that is passed to `destroy` when the thread ends.
class ThreadSlot {
 public:
  explicit ThreadSlot(void (*destroy)(void*));
  void* get() const;
  void set(void* value) const;

 private:
  pthread_key_t key_{};
};

// How many forks lie between this process and the one that loaded the library.
unsigned forks();

// How often this thread has given up its core of its own accord.
long sleeps_of_thread();

}  // namespace fastchunk::system
