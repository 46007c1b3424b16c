#include "io/replace.hpp"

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

namespace fastchunk {
namespace {

struct TemporaryNames {
  // The counter starts at a random value, to avoid clashing with processes on other machines that
  // write to the same folder.
  std::atomic<uint64_t> next = uint64_t{std::random_device()()} << 32 | std::random_device()();
};

int create(const std::string& path) {
  const int descriptor = calls::create(path.c_str());
  if (descriptor >= 0 || errno != ENOENT) return descriptor;
  make_folder_of(path);
  return calls::create(path.c_str());
}

void require(bool has_worked) {
  if (!has_worked) refused_by_system(errno);
}

void remove_if_present(const std::string& path) {
  require(calls::remove_file(path.c_str()) || errno == ENOENT);
}

void write_segments(int descriptor, std::span<const Segment> segments, size_t size) {
  constexpr size_t kMostPieces = 1024;
  constexpr size_t kLargestWrite = 1024 * kMiB;  // macOS refuses 2 GiB
  const bool copies = std::ranges::any_of(segments, &Segment::file);
  const size_t most = std::min(size, copies ? kCopyBufferSize : kLargestWrite);
  const auto buffer = copies ? std::make_unique_for_overwrite<uint8_t[]>(most) : nullptr;
  std::vector<Bytes> pieces;
  size_t pending = 0;  // bytes in the pieces
  for (const Segment& segment : segments) {
    for (size_t done = 0; done < segment.size();) {
      const size_t count = std::min(segment.size() - done, most - pending);
      if (segment.file != nullptr) {
        segment.file->read(segment.in_file.begin + done, count, &buffer[pending]);
        pieces.emplace_back(&buffer[pending], count);
      } else {
        pieces.push_back(segment.memory.subspan(done, count));
      }
      done += count;
      pending += count;
      if (pending == most || pieces.size() == kMostPieces) {
        require(calls::write_all(descriptor, pieces));
        pieces.clear();
        pending = 0;
      }
    }
  }
  require(calls::write_all(descriptor, pieces));
}

// A file that is removed again unless it is renamed.
class TemporaryFile {
 public:
  explicit TemporaryFile(std::string path) : path_(std::move(path)) {}
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() {
    if (descriptor_ >= 0) calls::close(descriptor_);
    if (is_ours_) calls::remove_file(path_.c_str());
  }

  // Returns false if the file exists already.
  bool try_to_create() {
    descriptor_ = create(path_);
    if (descriptor_ < 0 && errno != EEXIST) refused_by_system(errno);
    return is_ours_ = descriptor_ >= 0;
  }

  void fill(std::span<const Segment> segments, size_t size, bool must_reach_disk) {
    write_segments(descriptor_, segments, size);
    if (must_reach_disk) require(calls::wait_for_disk(descriptor_));
    // NFS reports a full disk only when the file is closed.
    require(calls::close(std::exchange(descriptor_, -1)));
  }

  void rename_to(const std::string& path) {
    require(calls::rename_over(path_.c_str(), path.c_str()));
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
  std::optional<Version> holder;
  Clock::time_point held_since;
  for (turn.emplace(name); !turn->try_to_create();) {
    if (const auto seen = version_at(name.c_str())) {
      if (std::exchange(holder, seen) != seen) held_since = Clock::now();
      if (Clock::now() - held_since > kLongestTurn) remove_if_present(name);
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

}  // namespace

void make_folder_of(const std::string& path) {
  const size_t slash = path.find_last_of(calls::kSeparators);
  if (slash == 0 || slash == std::string::npos) return;
  const std::string folder = path.substr(0, slash);
  if (!calls::make_folder(folder.c_str()) && errno == ENOENT) {
    make_folder_of(folder);
    calls::make_folder(folder.c_str());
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
      temporary.fill(segments, size, version_at(path.c_str()).has_value());
    }
    std::optional<TemporaryFile> turn;
    if (precondition.takes_turns) take_turn(turn, path);
    // The file is opened, because NFS may answer a mere `stat` from its cache.
    if (precondition.version &&
        !has_same_contents(File(path.c_str()).version(), *precondition.version))
      return false;
    if (!calls::kAlwaysReplacesOpenFiles && precondition.old != nullptr) precondition.old->let_go();
    segments.empty() ? remove_if_present(path) : temporary.rename_to(path);
    return true;
  });
}

}  // namespace fastchunk
