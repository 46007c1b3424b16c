#include "base/system.hpp"

#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <fstream>
#include <thread>

#include "base/failure.hpp"

namespace fastchunk::system {
namespace {

size_t page_size() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

// Zero when unknown.
size_t cache_size(int level) {
#if defined(__APPLE__)
  const char* names[] = {"hw.l1dcachesize", "hw.l2cachesize", "hw.l3cachesize"};
  size_t size = 0;
  size_t length = sizeof size;
  sysctlbyname(names[level - 1], &size, &length, nullptr, 0);
  return size;
#else
  // Unlike sysconf, this knows Arm CPUs, and gives the part of a split L3 that one core can use.
  const int index = level == 1 ? 0 : level;
  size_t kibibytes = 0;
  std::ifstream(concatenate("/sys/devices/system/cpu/cpu0/cache/index", index, "/size")) >>
      kibibytes;
  return kibibytes * kKiB;
#endif
}

size_t cache_size_or(int level, size_t typical) {
  const size_t size = cache_size(level);
  return size != 0 ? size : typical;
}

std::optional<unsigned> quota_in(const std::string& folder) {
  int64_t quota = 0;  // "max" and -1 mean none
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return divide_up(quota, period);
}

unsigned cpus_in_affinity() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

// Gives advice about the whole pages in a range.
[[maybe_unused]] void advise(uint8_t* address, size_t size, int advice) {
  const size_t skipped = -reinterpret_cast<uintptr_t>(address) % page_size();
  if (size > skipped) madvise(address + skipped, round_down(size - skipped, page_size()), advice);
}

unsigned fork_count = 0;
const bool kCountsForks = pthread_atfork(nullptr, nullptr, [] { ++fork_count; }) == 0;

}  // namespace

Caches caches() {
  return {cache_size_or(1, 32 * kKiB), cache_size_or(2, 512 * kKiB), cache_size_or(3, 16 * kMiB)};
}

std::optional<unsigned> cgroup_cpus(const std::string& root) {
  std::optional<unsigned> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;  // empty for cgroup v2
  std::string path;
  while (getline(groups, id, ':') && getline(groups, controllers, ':') && getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // In a container the deeper folders may be missing, with the quota at the mount point.
    const std::string mount =
        root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.resize(path.rfind('/'));
      const auto cpus = quota_in(mount + path);
      if (cpus && (!tightest || *cpus < *tightest)) tightest = cpus;
    }
  }
  return tightest;
}

namespace {
// Read at load time: a lazy static could be half-initialised when another thread forks.
const std::optional<unsigned> kQuota = cgroup_cpus("");
}  // namespace

unsigned usable_cpus() { return std::min(cpus_in_affinity(), kQuota.value_or(~0U)); }

bool is_untouched([[maybe_unused]] const void* address) {
#ifdef __linux__
  const auto* byte = static_cast<const uint8_t*>(address);
  const uint8_t* page = byte - reinterpret_cast<uintptr_t>(byte) % page_size();
  unsigned char resident = 1;
  mincore(const_cast<uint8_t*>(page), 1, &resident);
  return (resident & 1) == 0;
#else
  return false;
#endif
}

void populate([[maybe_unused]] uint8_t* address, [[maybe_unused]] size_t size) {
#ifdef __linux__
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE: Linux 5.14, newer than some headers
  advise(address, size, kPopulateWrite);
#endif
}

void prefer_huge_pages([[maybe_unused]] uint8_t* address, [[maybe_unused]] size_t size) {
#ifdef __linux__
  if (size >= 2 * kMiB) advise(address, size, MADV_HUGEPAGE);
#endif
}

ThreadSlot::ThreadSlot(void (*destroy)(void*)) {
  if (pthread_key_create(&key_, destroy) != 0) throw std::bad_alloc();
}

void* ThreadSlot::get() const { return pthread_getspecific(key_); }

void ThreadSlot::set(void* value) const {
  if (pthread_setspecific(key_, value) != 0) throw std::bad_alloc();
}

unsigned forks() { return fork_count; }

long sleeps_of_thread() {
  rusage usage{};
#ifdef __linux__
  getrusage(RUSAGE_THREAD, &usage);
#else
  getrusage(RUSAGE_SELF, &usage);
#endif
  return usage.ru_nvcsw;
}

}  // namespace fastchunk::system
