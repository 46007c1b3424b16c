// The process's locks on blobs, by exact name. The core's threads and Python's coroutines use the
// same table, so writers of one blob take turns however they reach it, and no others wait.
#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "base/pool.hpp"

namespace fastchunk {

// Returns false if the name is already locked. Any thread may unlock it.
bool try_lock_blob(const std::string& name);
void unlock_blob(const std::string& name);

// A store's own `set` may overwrite a file in place, unlike the core. So a writer that uses a store
// unlocks with this, and whoever has read a file without its lock can tell by the count.
void unlock_blob_of_store(const std::string& name);
uint64_t writes_through_stores();

class BlobLock {
 public:
  // Waits for the lock, with checkpoints so that the wait can be interrupted.
  BlobLock(std::string name, Tasks& tasks);
  BlobLock(const BlobLock&) = delete;
  BlobLock& operator=(const BlobLock&) = delete;
  ~BlobLock() { unlock_blob(name_); }

 private:
  std::string name_;
};

// Gives each file one name, whatever links or relative paths lead to its folder. It looks at each
// folder once, so it should live no longer than one write. Threads may share it.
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
