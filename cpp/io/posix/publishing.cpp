#include "io/publishing.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#ifdef __linux__
#include <sys/syscall.h>
#endif

#include "io/file.hpp"

namespace fastchunk {
namespace {

bool is_unsupported(int error) { return error == EINVAL || error == ENOSYS || error == ENOTSUP; }

}  // namespace

bool rename_atomically(const std::string& from, const std::string& to, Renaming how) {
  const bool exchanges = how == Renaming::exchanging;
#ifdef __APPLE__
  const long result = renamex_np(from.c_str(), to.c_str(), exchanges ? RENAME_SWAP : RENAME_EXCL);
#else
  // The C library of older systems has no name for this call or for its flags.
  constexpr unsigned kNoReplace = 1;
  constexpr unsigned kExchange = 2;
  const long result = syscall(SYS_renameat2, AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(),
                              exchanges ? kExchange : kNoReplace);
#endif
  if (result != 0 && !is_unsupported(errno)) refused_by_system(errno);
  return result == 0;
}

void copy_access_list(const std::string&, const std::string&) {}

void sync_path(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) refused_by_system(errno);
#ifdef __APPLE__
  // On macOS, fsync leaves the bytes in the drive's cache.
  const bool is_done = fcntl(descriptor, F_FULLFSYNC) == 0 || fsync(descriptor) == 0;
#else
  const bool is_done = fsync(descriptor) == 0;
#endif
  const int error = errno;
  close(descriptor);
  if (!is_done && !is_unsupported(error)) refused_by_system(error);
}

}  // namespace fastchunk
