#include "io/replace.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "base/failure.hpp"
#include "base/per_process.hpp"
#include "base/waiting.hpp"
#include "io/file_clock.hpp"

namespace fastchunk {
namespace {

struct TemporaryNames {
  // The counter starts at a random value, to avoid clashing with processes on other machines that
  // write to the same folder.
  std::atomic<uint64_t> next = uint64_t{std::random_device()()} << 32 | std::random_device()();
};

int create(const std::string& path) {
  const auto attempt = [&] {
    return open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  };
  int descriptor = attempt();
  if (descriptor < 0 && errno == ENOENT) {
    make_folder_of(path);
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

void wait_for_disk(int descriptor) {
#ifdef __APPLE__
  // On macOS, fsync leaves the bytes in the drive's cache, which may store the rename first.
  if (fcntl(descriptor, F_BARRIERFSYNC) == 0) return;
  const int result = fsync(descriptor);
#else
  const int result = fdatasync(descriptor);
#endif
  // These errors say that the file system has no such call.
  if (result != 0 && errno != EINVAL && errno != ENOSYS && errno != ENOTSUP) {
    refused_by_system(errno);
  }
}

// A file that is removed again unless it is renamed.
class TemporaryFile {
 public:
  explicit TemporaryFile(std::string path) : path_(std::move(path)) {}
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() {
    if (descriptor_ >= 0) close(descriptor_);
    if (is_ours_) unlink(path_.c_str());
  }

  // Returns false if the file exists already.
  bool try_to_create() {
    descriptor_ = create(path_);
    if (descriptor_ < 0 && errno != EEXIST) refused_by_system(errno);
    return is_ours_ = descriptor_ >= 0;
  }

  void fill(std::span<const Segment> segments, size_t size, bool must_reach_disk) {
    write_segments(descriptor_, segments, size);
    if (must_reach_disk) wait_for_disk(descriptor_);
    // NFS reports a full disk only when the file is closed.
    if (close(std::exchange(descriptor_, -1)) != 0) refused_by_system(errno);
  }

  void rename_to(const std::string& path) {
    if (rename(path_.c_str(), path.c_str()) != 0) refused_by_system(errno);
    is_ours_ = false;
  }

 private:
  std::string path_;
  int descriptor_ = -1;
  bool is_ours_ = false;
};

// Creates the file that gives this writer its turn. A turn lasts for two system calls, so a file
// that stays for seconds is that of a writer that was killed.
void take_turn(std::optional<TemporaryFile>& turn, const std::string& path) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kLongestTurn = std::chrono::seconds(5);
  const std::string name = path + ".turn.partial";
  std::optional<std::pair<ino_t, std::chrono::nanoseconds>> holder;
  Clock::time_point held_since;
  for (turn.emplace(name); !turn->try_to_create();) {
    struct stat status{};
    if (stat(name.c_str(), &status) == 0) {
      const std::pair seen{status.st_ino, change_time(status)};
      if (std::exchange(holder, seen) != seen) held_since = Clock::now();
      if (Clock::now() - held_since > kLongestTurn && unlink(name.c_str()) != 0 &&
          errno != ENOENT) {
        refused_by_system(errno);
      }
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

}  // namespace

void make_folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == 0 || slash == std::string::npos) return;
  const std::string folder = path.substr(0, slash);
  if (mkdir(folder.c_str(), 0777) != 0 && errno == ENOENT) {
    make_folder_of(folder);
    mkdir(folder.c_str(), 0777);
  }
}

bool replace_file(const std::string& path, std::span<const Segment> segments,
                  const Precondition& precondition) {
  size_t size = 0;
  for (const Segment& segment : segments) size += segment.size();
  return noting_waits(size, [&] {
    TemporaryFile temporary(concatenate(path, ".", kOnly<TemporaryNames>.get().next++, ".partial"));
    if (!segments.empty()) {
      if (!temporary.try_to_create()) refused_by_system(EEXIST);
      temporary.fill(segments, size, access(path.c_str(), F_OK) == 0);
    }
    std::optional<TemporaryFile> turn;
    if (precondition.takes_turns) take_turn(turn, path);
    // The file is opened, because NFS may answer a mere `stat` from its cache.
    if (precondition.version &&
        !has_same_contents(File(path.c_str()).version(), *precondition.version))
      return false;
    if (!segments.empty()) {
      temporary.rename_to(path);
    } else if (unlink(path.c_str()) != 0 && errno != ENOENT) {
      refused_by_system(errno);
    }
    return true;
  });
}

}  // namespace fastchunk
