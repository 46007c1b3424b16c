// Every call to the operating system, in one place.
#pragma once

#include <pthread.h>

#include <optional>
#include <string>

#include "base/bytes.hpp"

namespace fastchunk::system {

// A file that is read by position, never mapped: a mapped file that shrinks kills the process.
class File {
 public:
  // Throws Failure unless `path` is a regular file that can be read.
  explicit File(const char* path);
  // Borrows a descriptor that the caller keeps open.
  explicit File(int descriptor);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  // False if the file does not exist, which for a Zarr store includes a folder in its place.
  bool exists() const { return absence_ == 0; }
  [[noreturn]] void report_absence() const;

  size_t size() const { return size_; }
  void read(size_t offset, size_t size, uint8_t* into) const;

 private:
  void measure();

  int descriptor_;
  bool owned_;
  int absence_ = 0;  // the errno that says so
  size_t size_ = 0;
};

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

// A pointer for each thread, null at first, that is passed to `destroy` when the thread ends.
class ThreadSlot {
 public:
  explicit ThreadSlot(void (*destroy)(void*));
  void* get() const;
  void set(void* value) const;

 private:
  pthread_key_t key_{};
};

// Runs `callback` in the child after every fork.
void after_fork(void (*callback)());

}  // namespace fastchunk::system
