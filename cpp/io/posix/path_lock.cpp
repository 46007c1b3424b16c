#include "io/path_lock.hpp"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <vector>

#include "base/waiting.hpp"
#include "io/posix/description_locks.hpp"
#include "io/replace.hpp"

namespace fastchunk {
namespace {

// A forked child closes its copies of these descriptors. They would otherwise keep the locks of a
// parent that has been killed.
struct OpenFolders {
  std::mutex mutex;
  std::vector<int> descriptors;
};
OpenFolders& open_folders = *new OpenFolders;

void close_in_child() {
  for (const int descriptor : open_folders.descriptors) close(descriptor);
  open_folders.descriptors.clear();
  open_folders.mutex.unlock();
}

const bool kClosesInChild =
    pthread_atfork([] { open_folders.mutex.lock(); }, [] { open_folders.mutex.unlock(); },
                   close_in_child) == 0;

int open_folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  const std::string folder = slash == std::string::npos ? "." : path.substr(0, slash + 1);
  const auto attempt = [&] { return open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); };
  const int descriptor = attempt();
  if (descriptor >= 0 || errno != ENOENT) return descriptor;
  make_folder_of(path);
  return attempt();
}

}  // namespace

PathLock::PathLock(const std::string& path)
    : folder_(noting_waits(0, [&] { return open_folder_of(path); })),
      number_(number_for(std::string_view(path).substr(path.rfind('/') + 1))),
      forks_(system::forks()) {
  // A folder that may be written to but not listed is treated as one without locks. The write
  // reports a folder that cannot be made.
  if (folder_ < 0 && errno != EACCES && errno != ENOENT) refused_by_system(errno);
  if (folder_ < 0) return;
  const std::scoped_lock lock(open_folders.mutex);
  open_folders.descriptors.push_back(folder_);
}

PathLock::~PathLock() {
  if (folder_ < 0 || forks_ != system::forks()) return;
  if (is_held_) description_locks::set(folder_, F_UNLCK, number_, 1);
  {
    const std::scoped_lock lock(open_folders.mutex);
    std::erase(open_folders.descriptors, folder_);
  }
  close(folder_);
}

// The lock is on the byte of the folder that has the name's number.
// A folder cannot be opened for writing, so it takes only shared locks. Each writer takes one, and
// then looks for those of others. Of two writers that come at once, at least one sees the other.
bool PathLock::try_lock() {
  if (folder_ < 0 || !description_locks::set(folder_, F_RDLCK, number_, 1)) return true;
  const auto other = description_locks::held_by_another(folder_, number_, 1);
  is_held_ = other && other->l_type == F_UNLCK;
  if (!is_held_) description_locks::set(folder_, F_UNLCK, number_, 1);
  return is_held_ || !other;
}

bool PathLock::excludes_all_writers() const {
  return is_held_ && calls::is_local(folder_, nullptr);
}

}  // namespace fastchunk
