#include "base/system.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach/vm_inherit.h>
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <ctime>
#include <fstream>
#include <thread>

#include "base/failure.hpp"

namespace fastchunk::system {
namespace {

size_t page_size() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

// Returns zero if the size is unknown.
size_t cache_size(int level) {
#if defined(__APPLE__)
  // These names give the caches of the efficiency cores, so a block fits either kind of core.
  const char* names[] = {"hw.l1dcachesize", "hw.l2cachesize", "hw.l3cachesize"};
  size_t size = 0;
  size_t length = sizeof size;
  sysctlbyname(names[level - 1], &size, &length, nullptr, 0);
  return size;
#else
  // Read sysfs rather than call sysconf, because sysfs also covers Arm CPUs, and reports the part
  // of a split L3 cache that one core can use.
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

std::optional<size_t> cpu_quota_in(const std::string& folder) {
  int64_t quota = 0;  // "max" and -1 mean that there is no quota.
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return divide_up(quota, period);
}

std::optional<size_t> memory_limit_in(const std::string& folder) {
  std::optional<size_t> tightest;
  for (const char* name : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
    size_t bytes = 0;  // A file that says "max" sets no limit, and fails to parse.
    if (std::ifstream(folder + name) >> bytes) tightest = std::min(bytes, tightest.value_or(bytes));
  }
  return tightest;
}

// Returns the lowest limit that `limit_in` finds in this process's cgroups and their ancestors.
std::optional<size_t> cgroup_limit(const std::string& root, const std::string& controller,
                                   std::optional<size_t> (*limit_in)(const std::string&)) {
  std::optional<size_t> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  const std::string listed = "," + controller + ",";
  std::string id;
  std::string controllers;  // This is empty for cgroup v2.
  std::string path;
  while (getline(groups, id, ':') && getline(groups, controllers, ':') && getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(listed) == std::string::npos) {
      continue;
    }
    // Check every folder up to the mount point. In a container the deeper folders may be missing,
    // and the limit is then at the mount point.
    const std::string mount =
        concatenate(root, "/sys/fs/cgroup/", controllers.empty() ? "" : controller);
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.resize(path.rfind('/'));
      const auto limit = limit_in(mount + path);
      if (limit && (!tightest || *limit < *tightest)) tightest = limit;
    }
  }
  return tightest;
}

unsigned cpus_in_affinity() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

// Calls madvise on the whole pages within a range.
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

std::optional<size_t> cgroup_cpus(const std::string& root) {
  return cgroup_limit(root, "cpu", cpu_quota_in);
}

std::optional<size_t> cgroup_memory(const std::string& root) {
  return cgroup_limit(root, "memory", memory_limit_in);
}

namespace {
// These are read at load time, because a lazy static could be half initialised when another thread
// forks.
const size_t kCpuQuota = cgroup_cpus("").value_or(SIZE_MAX);
const size_t kUsableMemory =
    std::min<size_t>(sysconf(_SC_PHYS_PAGES) * page_size(), cgroup_memory("").value_or(SIZE_MAX));
}  // namespace

unsigned usable_cpus() { return std::min<size_t>(cpus_in_affinity(), kCpuQuota); }

size_t usable_memory() { return kUsableMemory; }

size_t most_descriptors() { return static_cast<size_t>(sysconf(_SC_OPEN_MAX)); }

bool has_address_space_limit() {
  const auto is_limited = [](auto resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  };
  return is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA);
}

std::chrono::nanoseconds coarse_time() {
  timespec time{};
#ifdef __APPLE__
  clock_gettime(CLOCK_MONOTONIC_RAW_APPROX, &time);
#else
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
#endif
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

uint8_t* map(size_t lead, size_t size) {
  const size_t padded = lead + size + kHugePage;
  void* mapped = mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* start = static_cast<uint8_t*>(mapped);
  const size_t skipped = -reinterpret_cast<uintptr_t>(start + lead) % kHugePage;
  uint8_t* memory = start + skipped + lead;
  if (skipped != 0) munmap(start, skipped);
  munmap(memory + size, kHugePage - skipped);
  prefer_huge_pages(memory, size);
  return memory;
}

void unmap(uint8_t* start, size_t size) { munmap(start, size); }

bool trim(uint8_t* address, size_t size) { return munmap(address, size) == 0; }

bool offer(uint8_t* address, size_t size) { return madvise(address, size, MADV_FREE) == 0; }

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
  if (size >= kHugePage) advise(address, size, MADV_HUGEPAGE);
#endif
}

void set_inherited(uint8_t* address, size_t size, bool is_inherited) {
#ifdef __APPLE__
  minherit(address, size, is_inherited ? VM_INHERIT_COPY : VM_INHERIT_NONE);
#else
  madvise(address, size, is_inherited ? MADV_DOFORK : MADV_DONTFORK);
#endif
}

ThreadSlot::ThreadSlot(void (*destroy)(void*)) {
  pthread_key_t key{};
  if (pthread_key_create(&key, destroy) != 0) throw std::bad_alloc();
  key_ = key;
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
  // macOS counts context switches only for the whole process, so a thread may wrongly appear to
  // have waited for storage. At worst, the pool then adds threads that are not needed.
  getrusage(RUSAGE_SELF, &usage);
#endif
  return usage.ru_nvcsw;
}

}  // namespace fastchunk::system
