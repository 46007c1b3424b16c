#pragma once

#include <string>

namespace fastchunk {

// Locks a path against the other processes of this machine, whether or not a file exists there. The
// lock is on one byte of the path's folder, so it needs no file of its own, and the system releases
// it if the process is killed.
class PathLock {
 public:
  // Opens the folder, and first makes it if it is missing. This takes no lock yet.
  explicit PathLock(const std::string& path);
  PathLock(const PathLock&) = delete;
  PathLock& operator=(const PathLock&) = delete;
  ~PathLock();

  // Returns false if another process holds the lock, or is trying for it at this moment. Returns
  // true if the file system has no locks.
  bool try_lock();
  // False if the file system has no locks, or if other machines may write to it.
  bool excludes_all_writers() const;

 private:
  int folder_;
  int64_t byte_;
  unsigned forks_;
  bool is_held_ = false;
};

}  // namespace fastchunk
