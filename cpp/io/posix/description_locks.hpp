// Locks that belong to an open file description. Unlike POSIX locks, they exclude other descriptors
// of the same process, and closing another descriptor does not drop them.
#pragma once

#include <fcntl.h>

#include <optional>

namespace fastchunk::description_locks {

#ifdef __APPLE__
constexpr int kSet = 90;  // macOS has had these since 10.13, but older headers do not name them.
constexpr int kGet = 92;
#else
constexpr int kSet = F_OFD_SETLK;
constexpr int kGet = F_OFD_GETLK;
#endif

// A length of 0 reaches to the end of the file, however far it grows.
inline struct flock range(short type, off_t start, off_t length) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = start;
  lock.l_len = length;
  return lock;
}

inline bool set(int descriptor, short type, off_t start, off_t length) {
  struct flock lock = range(type, start, length);
  return fcntl(descriptor, kSet, &lock) == 0;
}

// Returns a lock that any other owner holds within the range. Its type is F_UNLCK if there is none.
// Returns nothing if the file system has no locks.
inline std::optional<struct flock> held_by_another(int descriptor, off_t start, off_t length) {
  struct flock lock = range(F_WRLCK, start, length);
  return fcntl(descriptor, kGet, &lock) == 0 ? std::optional(lock) : std::nullopt;
}

}  // namespace fastchunk::description_locks
