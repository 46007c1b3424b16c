#pragma once

#include <cstdint>
#include <string>

namespace fastchunk {

// Locks a path against the other processes of this machine, whether or not a file exists there. The
// lock needs no file of its own, and the system releases it if the process is killed.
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
  // This is FNV-1a. Every release must choose the same number for a name.
  static int64_t number_for(std::string_view name) {
    uint64_t hash = 0xCBF29CE484222325;
    for (const char letter : name) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001B3;
    return static_cast<int64_t>(hash & 0x3FFFFFFFFFFFFFFF);
  }

  int folder_;
  int64_t number_;
#ifdef _WIN32
  void* event_ = nullptr;
#else
  unsigned forks_;
  bool is_held_ = false;
#endif
};

}  // namespace fastchunk
