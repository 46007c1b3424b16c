// Calls to the operating system, other than for files. `posix/` and `windows/` define them.
#pragma once

#include <chrono>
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

// Returns the number of CPUs in the affinity mask, or the cgroup's quota if that is lower.
unsigned usable_cpus();

// Returns the machine's memory in bytes, or the cgroup's limit if that is lower.
size_t usable_memory();

// Returns the limit on open files.
size_t most_descriptors();

// True under `ulimit -v` or `ulimit -d`, where even memory that is not resident counts.
bool has_address_space_limit();

// These return the tightest limit of this process's cgroups and their ancestors, in CPUs (rounded
// up) and in bytes. Tests pass a `root` to stand in for the root of the file system.
std::optional<size_t> cgroup_cpus(const std::string& root);
std::optional<size_t> cgroup_memory(const std::string& root);

// This clock advances only every few milliseconds, but is cheap enough to read for every chunk.
std::chrono::nanoseconds coarse_time();

// Returns `size` bytes of zeros with `lead` more before them, or null. Both are multiples of 64
// KiB. Where the system has huge pages, the address that is returned is aligned to one.
uint8_t* map(size_t lead, size_t size);
// Frees all that `map` gave, from the start of the lead, and less what `trim` has freed.
void unmap(uint8_t* start, size_t size);
// Frees the end of what `map` gave. Returns false if it cannot.
bool trim(uint8_t* address, size_t size);
// Lets the system take the pages back if it needs them. They stay usable, with any contents.
bool offer(uint8_t* address, size_t size);

// True if the page at `address` is not resident yet. Always false on systems other than Linux.
bool is_untouched(const void* address);

// Asks the system to make the whole pages in a range resident, without writing to them.
void populate(uint8_t* address, size_t size);

// Asks the system to back a range with huge pages. Like `populate`, this may have no effect.
void prefer_huge_pages(uint8_t* address, size_t size);

// Sets whether a forked child inherits these pages. The range must consist of whole pages.
void set_inherited(uint8_t* address, size_t size, bool is_inherited);

// Holds a pointer for each thread, which is null at first. When a thread exits, its pointer is
// passed to `destroy` unless it is null.
class ThreadSlot {
 public:
  explicit ThreadSlot(void (*destroy)(void*));
  void* get() const;
  void set(void* value) const;

 private:
  uintptr_t key_ = 0;
};

// Returns how many forks lie between this process and the one that loaded the library.
unsigned forks();

// Returns the number of this thread's voluntary context switches. On macOS, the count is for the
// whole process. Windows has no cheap count, so there it differs on every call.
long sleeps_of_thread();

}  // namespace fastchunk::system
