#include "io/program_locks.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/per_process.hpp"
#include "io/posix/description_locks.hpp"

namespace fastchunk::program_locks {
namespace {

struct SetAside {
  struct Entry {
    int descriptor;
    dev_t device;
    ino_t inode;
  };

  std::mutex mutex;
  std::vector<Entry> entries;
  std::atomic<bool> is_empty = true;
};

bool close_unless_locked(int descriptor) {
  if (may_be_held_on(descriptor)) return false;
  close(descriptor);
  return true;
}

}  // namespace

bool may_be_held_on(int descriptor) {
  const auto lock = description_locks::held_by_another(descriptor, 0, 0);
  return lock && lock->l_type != F_UNLCK && lock->l_pid > 0;
}

void close_once_unlocked(int descriptor) noexcept {
  const bool is_closed = close_unless_locked(descriptor);
  try {
    SetAside& aside = kOnly<SetAside>.get();
    if (is_closed && aside.is_empty) return;
    const std::scoped_lock lock(aside.mutex);
    std::erase_if(aside.entries, [](auto entry) { return close_unless_locked(entry.descriptor); });
    if (struct stat status{}; !is_closed && fstat(descriptor, &status) == 0) {
      aside.entries.push_back({descriptor, status.st_dev, status.st_ino});
    }
    aside.is_empty = aside.entries.empty();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the descriptor stays open.
  }
}

int reuse(const char* path) {
  SetAside& aside = kOnly<SetAside>.get();
  struct stat status{};
  if (aside.is_empty || stat(path, &status) != 0) return -1;
  const std::scoped_lock lock(aside.mutex);
  const auto found = std::ranges::find_if(aside.entries, [&](auto entry) {
    return entry.device == status.st_dev && entry.inode == status.st_ino;
  });
  if (found == aside.entries.end()) return -1;
  const int descriptor = found->descriptor;
  aside.entries.erase(found);
  return descriptor;
}

}  // namespace fastchunk::program_locks
