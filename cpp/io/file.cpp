#include "io/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/failure.hpp"
#include "base/waiting.hpp"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

namespace fastchunk {
namespace {

// O_NONBLOCK keeps a named pipe from hanging the call. It also refuses a file under a lease, which
// must be waited for.
int open_for_reading(const char* path) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0 && (errno == EWOULDBLOCK || errno == EINTR)) {
    do {
      descriptor = open(path, O_RDONLY | O_CLOEXEC);
    } while (descriptor < 0 && errno == EINTR);
  }
  return descriptor;
}

std::chrono::nanoseconds since_epoch(timespec time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::optional<Version> version_of(const struct stat& status) {
  // Timestamps advance with the kernel's tick, or on some file systems in steps of 1 or 2 seconds.
  const std::chrono::milliseconds step(status.st_ctim.tv_nsec == 0 ? 2020 : 20);
  const auto changed = since_epoch(status.st_ctim);
  if (std::chrono::system_clock::now().time_since_epoch() - changed < step) return std::nullopt;
  return Version{static_cast<int64_t>(status.st_ino), status.st_size, changed.count(),
                 status.st_mtim.tv_sec ^ status.st_mtim.tv_nsec << 32};
}

}  // namespace

std::optional<Version> version_at(const char* path) {
  struct stat status{};
  if (noting_waits(0, [&] { return stat(path, &status); }) != 0) return std::nullopt;
  return version_of(status);
}

void refused_by_system(int error) {
  throw Failure(Failure::Kind::refused, std::generic_category().message(error), error);
}

File::File(const char* path)
    : descriptor_(noting_waits(0, [&] { return open_for_reading(path); })) {
  if (descriptor_ < 0 && (errno == ENOENT || errno == ENOTDIR)) {
    absence_ = errno;
  } else {
    measure();
  }
}

File::File(int descriptor) : descriptor_(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) { measure(); }

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

void File::measure() {
  if (descriptor_ < 0) refused_by_system(errno);
  struct stat status{};
  const int error = fstat(descriptor_, &status) == 0 ? 0 : errno;
  if (S_ISDIR(status.st_mode)) {
    absence_ = EISDIR;
  } else if (S_ISREG(status.st_mode)) {
    size_ = status.st_size;
    version_ = version_of(status);
  } else {
    close(descriptor_);
    refused_by_system(error != 0 ? error : ESPIPE);
  }
}

void File::report_absence() const { refused_by_system(absence_); }

void File::read(size_t offset, size_t size, uint8_t* into) const {
  constexpr size_t kLargestRead = 1024 * kMiB;  // macOS refuses 2 GiB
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
