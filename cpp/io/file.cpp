#include "io/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/failure.hpp"
#include "base/waiting.hpp"
#include "io/file_clock.hpp"
#include "io/program_locks.hpp"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

namespace fastchunk {
namespace {

// Opens with O_NONBLOCK, so that a named pipe cannot hang the call. With that flag, a file on which
// another process holds a lease fails to open, so it is then opened again without the flag.
int open_for_reading(const char* path) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0 && (errno == EWOULDBLOCK || errno == EINTR)) {
    do {
      descriptor = open(path, O_RDONLY | O_CLOEXEC);
    } while (descriptor < 0 && errno == EINTR);
  }
  return descriptor;
}

Version version_in(const struct stat& status) {
  // The arithmetic is unsigned, because any program may set this time to any value.
  const uint64_t modified =
      uint64_t(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec;
  return {static_cast<int64_t>(status.st_ino), status.st_size, static_cast<int64_t>(modified),
          change_time(status).count()};
}

}  // namespace

std::optional<Version> version_of(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? std::optional(version_in(status)) : std::nullopt;
}

std::optional<Version> version_at(const char* path) {
  struct stat status{};
  return stat(path, &status) == 0 ? std::optional(version_in(status)) : std::nullopt;
}

std::optional<Version> settled_version_at(const char* path) {
  struct stat status{};
  if (noting_waits(0, [&] { return stat(path, &status); }) != 0) return std::nullopt;
  return has_settled(status, -1, path) ? std::optional(version_in(status)) : std::nullopt;
}

bool is_absent(const char* path) {
  struct stat status{};
  return noting_waits(0, [&] { return lstat(path, &status); }) != 0 && errno == ENOENT;
}

void refused_by_system(int error) {
  throw Failure(Failure::Kind::refused, std::generic_category().message(error), error);
}

File::File(const char* path, Closing closing)
    : descriptor_(closing == Closing::keeps_locks ? program_locks::reuse(path) : -1),
      closing_(closing) {
  if (descriptor_ < 0) descriptor_ = noting_waits(0, [&] { return open_for_reading(path); });
  if (descriptor_ < 0 && (errno == ENOENT || errno == ENOTDIR)) {
    absence_ = errno;
  } else {
    measure();
  }
}

File::File(int descriptor) : descriptor_(descriptor), closing_(Closing::never) { measure(); }

File::~File() {
  if (descriptor_ >= 0) close();
}

void File::close() const {
  if (closing_ == Closing::at_once) ::close(descriptor_);
  if (closing_ == Closing::keeps_locks) program_locks::close_once_unlocked(descriptor_);
}

bool File::has_changed() const {
  return exists() && !has_same_contents(version_of(descriptor_).value_or(Version{}), version_);
}

void File::measure() {
  if (descriptor_ < 0) refused_by_system(errno);
  struct stat status{};
  const int error = fstat(descriptor_, &status) == 0 ? 0 : errno;
  if (S_ISDIR(status.st_mode)) {
    absence_ = EISDIR;
  } else if (S_ISREG(status.st_mode)) {
    size_ = status.st_size;
    version_ = version_in(status);
    is_settled_ = has_settled(status, descriptor_, nullptr);
  } else {
    close();
    refused_by_system(error != 0 ? error : ESPIPE);
  }
}

void File::report_absence() const { refused_by_system(absence_); }

void File::read(size_t offset, size_t size, uint8_t* into) const {
  constexpr size_t kLargestRead = 1024 * kMiB;  // macOS refuses a read of 2 GiB.
  for (size_t done = 0; done < size;) {
    const size_t wanted = std::min(size - done, kLargestRead);
    const ssize_t count = noting_waits(wanted, [&] {
      return pread(descriptor_, into + done, wanted, static_cast<off_t>(offset + done));
    });
    if (count > 0) {
      done += count;
    } else if (count == 0) {
      damaged("the file shrank from ", size_, " bytes while it was being read");
    } else if (errno != EINTR) {
      refused_by_system(errno);
    }
  }
}

}  // namespace fastchunk
