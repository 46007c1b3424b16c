// A process-wide table of locks on blobs, keyed by exact name. The core's threads and Python's
// coroutines use the same table. So all writers of one blob take turns, and writers of different
// blobs do not wait for each other.
#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "base/pool.hpp"

namespace fastchunk {

// Locks the name, or returns false if it is already locked. Any thread may unlock it.
bool try_lock_blob(const std::string& name);
void unlock_blob(const std::string& name);

// A writer that goes through a Zarr store unlocks with this function, which also increments the
// count that `writes_through_stores` returns. Unlike the core, a store's `set` may overwrite a file
// in place. So code that has read a file without its lock checks the count to see whether the read
// may have been torn.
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
