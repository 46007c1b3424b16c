// Makes the writers of one blob take turns, and lets writers of different blobs work side by side.
// The core's threads and Python's coroutines use the same locks.
#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "base/pool.hpp"
#include "io/path_lock.hpp"

namespace fastchunk {

// Locks a blob by its exact name against this process's other writers. If the name is a file's
// path, other processes are locked out too. Any thread may destroy the lock.
class BlobLock {
 public:
  // This takes no lock yet.
  BlobLock(std::string name, bool is_path) : name_(std::move(name)), is_path_(is_path) {}
  BlobLock(const BlobLock&) = delete;
  BlobLock& operator=(const BlobLock&) = delete;
  ~BlobLock();

  bool try_lock();
  // Waits for the lock. It holds nothing at its checkpoints, so a signal handler may take the lock.
  void lock(Tasks& tasks);
  bool excludes_all_writers() const { return path_lock_ && path_lock_->excludes_all_writers(); }

 private:
  void unlock();

  std::string name_;
  bool is_path_;
  bool holds_name_ = false;
  std::optional<PathLock> path_lock_;
};

// Sleeps for a random time, which grows with the number of failed attempts up to 2 ms. Writers that
// have collided then seldom collide again.
void pause_after(unsigned attempts);

// Gives each file a canonical path, whatever symlinks or relative paths lead to its folder. It
// caches what each folder resolves to, so it should live no longer than one write. Threads may
// share it.
class RealPaths {
 public:
  // Neither the file nor its folders need exist. The last component is not resolved, because a
  // write replaces a link there rather than following it.
  std::string of(const std::string& path);

 private:
  std::string of_folder(const std::string& path);

  std::mutex mutex_;
  std::unordered_map<std::string, std::string> folders_;
};

}  // namespace fastchunk
