#include "io/replace.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <random>
#include <vector>

#include "base/failure.hpp"
#include "base/per_process.hpp"
#include "base/waiting.hpp"

namespace fastchunk {
namespace {

struct TemporaryNames {
  // The counter starts at a random value, to avoid clashing with processes on other machines that
  // write to the same folder.
  std::atomic<uint64_t> next = uint64_t{std::random_device()()} << 32 | std::random_device()();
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

// Writes all of the vectors, in as few calls as the system allows, and empties the list.
void flush(int descriptor, std::vector<iovec>& vectors) {
  for (std::span<iovec> left = vectors; !left.empty();) {
    ssize_t count = writev(descriptor, left.data(), static_cast<int>(left.size()));
    if (count < 0 && errno != EINTR) refused_by_system(errno);
    for (; !left.empty() && count >= static_cast<ssize_t>(left[0].iov_len);
         left = left.subspan(1)) {
      count -= static_cast<ssize_t>(left[0].iov_len);
    }
    if (count > 0) {
      left[0] = {static_cast<char*>(left[0].iov_base) + count, left[0].iov_len - count};
    }
  }
  vectors.clear();
}

void write_segments(int descriptor, std::span<const Segment> segments, size_t size) {
  constexpr size_t kMostVectors = 1024;
  constexpr size_t kLargestWrite = 1024 * kMiB;  // macOS refuses 2 GiB
  const bool copies = std::ranges::any_of(segments, &Segment::file);
  const size_t most = std::min(size, copies ? kCopyBufferSize : kLargestWrite);
  const auto buffer = copies ? std::make_unique_for_overwrite<uint8_t[]>(most) : nullptr;
  std::vector<iovec> vectors;
  size_t pending = 0;  // bytes in the vectors
  for (const Segment& segment : segments) {
    for (size_t done = 0; done < segment.size();) {
      const size_t count = std::min(segment.size() - done, most - pending);
      if (segment.file != nullptr) {
        segment.file->read(segment.in_file.begin + done, count, &buffer[pending]);
        vectors.push_back({&buffer[pending], count});
      } else {
        vectors.push_back({const_cast<uint8_t*>(&segment.memory[done]), count});
      }
      done += count;
      pending += count;
      if (pending == most || vectors.size() == kMostVectors) {
        flush(descriptor, vectors);
        pending = 0;
      }
    }
  }
  flush(descriptor, vectors);
}

}  // namespace

void replace_file(const std::string& path, std::span<const Segment> segments) {
  size_t size = 0;
  for (const Segment& segment : segments) size += segment.size();
  const auto temporary = concatenate(path, ".", kOnly<TemporaryNames>.get().next++, ".partial");
  const int error = noting_waits(size, [&] {
    const int descriptor = create(temporary);
    if (descriptor < 0) return errno;
    try {
      write_segments(descriptor, segments, size);
    } catch (...) {
      close(descriptor);
      unlink(temporary.c_str());
      throw;
    }
    // NFS reports a full disk only when the file is closed.
    if (close(descriptor) == 0 && rename(temporary.c_str(), path.c_str()) == 0) return 0;
    const int cause = errno;
    unlink(temporary.c_str());
    return cause;
  });
  if (error != 0) refused_by_system(error);
}

void remove_file(const std::string& path) {
  if (noting_waits(0, [&] { return unlink(path.c_str()); }) != 0 && errno != ENOENT) {
    refused_by_system(errno);
  }
}

bool are_same_file(const File& first, const File& second) {
  struct stat one{};
  struct stat other{};
  return fstat(first.descriptor(), &one) == 0 && fstat(second.descriptor(), &other) == 0 &&
         one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

}  // namespace fastchunk
