#include "io/replace.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <random>
#include <vector>

#include "base/failure.hpp"
#include "base/per_process.hpp"
#include "base/waiting.hpp"
#include "io/file.hpp"

namespace fastchunk {
namespace {

struct Writers {
  std::array<std::mutex, 1024> owners;
  // Starts at random, since processes on other machines may write to the same folder.
  std::atomic<uint64_t> next_name = uint64_t{std::random_device()()} << 32 | std::random_device()();
};

void make_parent(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == 0 || slash == std::string::npos) return;
  const std::string parent = path.substr(0, slash);
  if (mkdir(parent.c_str(), 0777) != 0 && errno == ENOENT) {
    make_parent(parent);
    mkdir(parent.c_str(), 0777);  // the open that follows reports a failure
  }
}

int create(const std::string& path) {
  const auto attempt = [&] {
    return open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  };
  int descriptor = attempt();
  if (descriptor < 0 && errno == ENOENT) {
    make_parent(path);
    descriptor = attempt();
  }
  while (descriptor < 0 && errno == EINTR) descriptor = attempt();
  return descriptor;
}

// Returns errno, or 0.
int write_all(int descriptor, std::span<iovec> left) {
  constexpr size_t kMostParts = 1024;
  while (!left.empty()) {
    ssize_t count = writev(descriptor, left.data(), int(std::min(left.size(), kMostParts)));
    if (count < 0 && errno != EINTR) return errno;
    for (; !left.empty() && count >= static_cast<ssize_t>(left[0].iov_len);
         left = left.subspan(1)) {
      count -= static_cast<ssize_t>(left[0].iov_len);
    }
    if (count > 0)
      left[0] = {static_cast<char*>(left[0].iov_base) + count, left[0].iov_len - count};
  }
  return 0;
}

}  // namespace

std::unique_lock<std::mutex> own_path(const std::string& path) {
  auto& owners = kOnly<Writers>.get().owners;
  return std::unique_lock(owners[std::hash<std::string>()(path) % owners.size()]);
}

void replace_file(const std::string& path, std::span<const Bytes> parts) {
  std::vector<iovec> pieces;
  size_t size = 0;
  for (const Bytes part : parts) {
    pieces.push_back({const_cast<uint8_t*>(part.data()), part.size()});
    size += part.size();
  }
  const std::string aside = concatenate(path, ".", kOnly<Writers>.get().next_name++, ".partial");
  const int error = noting_waits(size, [&] {
    const int descriptor = create(aside);
    if (descriptor < 0) return errno;
    int first = write_all(descriptor, pieces);
    if (close(descriptor) != 0 && first == 0) first = errno;  // where NFS reports a full disk
    if (first == 0 && rename(aside.c_str(), path.c_str()) != 0) first = errno;
    if (first != 0) unlink(aside.c_str());
    return first;
  });
  if (error != 0) refused_by_system(error);
}

void remove_file(const std::string& path) {
  if (noting_waits(0, [&] { return unlink(path.c_str()); }) != 0 && errno != ENOENT) {
    refused_by_system(errno);
  }
}

}  // namespace fastchunk
