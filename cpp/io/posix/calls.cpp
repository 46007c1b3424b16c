#include "io/calls.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/magic.h>
#include <sys/vfs.h>
#else
#include <sys/mount.h>
#endif

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <vector>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

namespace fastchunk::calls {
namespace {

// The arithmetic is unsigned, because any program may set a file's time to any value.
int64_t nanoseconds_in(const timespec& time) {
  return static_cast<int64_t>(uint64_t(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

template <class Call, class File>
std::optional<Status> status_from(const Call& call, File which) {
  struct stat status{};
  if (call(which, &status) != 0) return std::nullopt;
  using enum Status::Kind;
  const auto mode = status.st_mode;
  return Status{S_ISREG(mode)   ? file
                : S_ISDIR(mode) ? folder
                : S_ISLNK(mode) ? link
                                : special,
                static_cast<uint64_t>(status.st_dev),
                {static_cast<int64_t>(status.st_ino), status.st_size,
                 nanoseconds_in(status.st_mtim), nanoseconds_in(status.st_ctim)}};
}

template <class Call>
auto despite_signals(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace

std::optional<Status> status_of(int descriptor) { return status_from(fstat, descriptor); }

std::optional<Status> status_at(const char* path) { return status_from(stat, path); }

std::optional<Status> own_status_at(const char* path) { return status_from(lstat, path); }

bool is_local(int descriptor, const char* path) {
  struct statfs volume{};
  if ((descriptor >= 0 ? fstatfs(descriptor, &volume) : statfs(path, &volume)) != 0) return false;
#ifdef __linux__
  constexpr uint32_t kXfs = 0x58465342;  // Older kernel headers lack these two.
  constexpr uint32_t kZfs = 0x2FC12FC1;
  constexpr auto kLocal = std::to_array<uint32_t>(
      {EXT4_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC, kXfs, kZfs});
  return std::ranges::count(kLocal, static_cast<uint32_t>(volume.f_type)) != 0;
#else
  return (volume.f_flags & MNT_LOCAL) != 0;
#endif
}

std::optional<std::string> real_folder(const std::string& path) {
#ifndef __APPLE__  // There a name may be in another case than it has on the disk.
  const auto status = own_status_at(path.c_str());
  if (!path.ends_with('.') && (!status || status->kind != Status::Kind::link)) return std::nullopt;
#endif
  std::array<char, PATH_MAX> resolved{};
  if (realpath(path.c_str(), resolved.data()) == nullptr) return std::nullopt;
  return resolved[1] == '\0' ? "" : resolved.data();
}

// With O_NONBLOCK, a file on which another process holds a lease fails to open, so it is then
// opened again without the flag.
int open_for_reading(const char* path) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor >= 0 || (errno != EWOULDBLOCK && errno != EINTR)) return descriptor;
  return despite_signals([&] { return open(path, O_RDONLY | O_CLOEXEC); });
}

int reader_for(int borrowed) { return borrowed; }

ptrdiff_t read_at(int descriptor, size_t offset, size_t size, uint8_t* into) {
  return despite_signals([&] { return pread(descriptor, into, size, static_cast<off_t>(offset)); });
}

int create(const char* path) {
  return despite_signals([&] { return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666); });
}

bool write_all(int descriptor, std::span<const Bytes> pieces) {
  std::vector<iovec> vectors;
  vectors.reserve(pieces.size());
  for (const Bytes piece : pieces)
    vectors.push_back({const_cast<uint8_t*>(piece.data()), piece.size()});
  for (std::span<iovec> left = vectors; !left.empty();) {
    ssize_t count = writev(descriptor, left.data(), static_cast<int>(left.size()));
    if (count < 0 && errno != EINTR) return false;
    for (; !left.empty() && count >= static_cast<ssize_t>(left[0].iov_len);
         left = left.subspan(1)) {
      count -= static_cast<ssize_t>(left[0].iov_len);
    }
    if (count > 0) {
      left[0] = {static_cast<char*>(left[0].iov_base) + count, left[0].iov_len - count};
    }
  }
  return true;
}

bool wait_for_disk(int descriptor) {
#ifdef __APPLE__
  // On macOS, fsync leaves the bytes in the drive's cache, which may store the rename first.
  if (fcntl(descriptor, F_BARRIERFSYNC) == 0) return true;
  const int result = fsync(descriptor);
#else
  const int result = fdatasync(descriptor);
#endif
  // These errors say that the file system has no such call.
  return result == 0 || errno == EINVAL || errno == ENOSYS || errno == ENOTSUP;
}

bool close(int descriptor) { return ::close(descriptor) == 0; }

bool make_folder(const char* path) { return mkdir(path, 0777) == 0; }

bool remove_file(const char* path) { return unlink(path) == 0; }

bool rename_over(const char* from, const char* to) { return rename(from, to) == 0; }

}  // namespace fastchunk::calls
