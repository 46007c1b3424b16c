#include "write/locks.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <thread>
#include <unordered_set>
#include <utility>

#include "base/per_process.hpp"
#include "io/calls.hpp"

namespace fastchunk {
namespace {

constexpr auto kBetweenCheckpoints = std::chrono::milliseconds(20);
constexpr size_t kMostFolders = 4096;

struct alignas(kCacheLine) Locks {
  std::mutex mutex;
  std::condition_variable released;
  std::unordered_set<std::string> names;
};

// Returns the stripe of the lock table that holds `name`. The table is striped so that threads
// which write different blobs seldom share a mutex.
Locks& locks_for(const std::string& name) {
  auto& stripes = kOnly<std::array<Locks, 64>>.get();
  return stripes[std::hash<std::string>()(name) % stripes.size()];
}

}  // namespace

BlobLock::~BlobLock() { unlock(); }

bool BlobLock::try_lock() {
  {
    Locks& locks = locks_for(name_);
    const std::scoped_lock lock(locks.mutex);
    holds_name_ = locks.names.insert(name_).second;
  }
  if (holds_name_ && is_path_ && !path_lock_.emplace(name_).try_lock()) unlock();
  return holds_name_;
}

void BlobLock::unlock() {
  path_lock_.reset();
  if (!std::exchange(holds_name_, false)) return;
  Locks& locks = locks_for(name_);
  const std::scoped_lock lock(locks.mutex);
  locks.names.erase(name_);
  locks.released.notify_all();
}

void BlobLock::lock(Tasks& tasks) {
  for (unsigned attempts = 1; !try_lock(); ++attempts) {
    tasks.checkpoint();
    Locks& locks = locks_for(name_);
    std::unique_lock lock(locks.mutex);
    const auto is_free = [&] { return !locks.names.contains(name_); };
    if (is_free()) {  // Another process has the lock, and cannot wake this thread.
      lock.unlock();
      pause_after(attempts);
    } else {
      locks.released.wait_for(lock, kBetweenCheckpoints, is_free);
    }
  }
}

void pause_after(unsigned attempts) {
  const auto noise = std::chrono::steady_clock::now().time_since_epoch().count() / 16;
  const unsigned longest = 100 * std::clamp(attempts, 1U, 20U);
  std::this_thread::sleep_for(std::chrono::microseconds(noise % longest));
}

std::string RealPaths::of(const std::string& path) {
  const size_t slash = path.find_last_of(calls::kSeparators);
  if (slash == std::string::npos) return of_folder(".") + "/" + path;
  return of_folder(path.substr(0, slash)) + "/" + path.substr(slash + 1);
}

// Returns the folder's canonical path without a trailing slash, so the root is the empty string.
std::string RealPaths::of_folder(const std::string& path) {
  if (path.empty()) return path;
  if (path.ends_with('/')) return of_folder(path.substr(0, path.size() - 1));
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = folders_.find(path); known != folders_.end()) return known->second;
  }
  const auto resolved = calls::real_folder(path);
  std::string real = resolved ? *resolved : path == "." ? path : of(path);
  // The folder may be reached through `..` from one that does not exist yet.
  if (!resolved && real != path) real = calls::real_folder(real).value_or(real);
  const std::scoped_lock lock(mutex_);
  if (folders_.size() == kMostFolders) folders_.clear();
  folders_.emplace(path, real);
  return real;
}

}  // namespace fastchunk
