#include "base/system.hpp"

#include <windows.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <vector>

namespace fastchunk::system {
namespace {

// Returns the size of the first data cache of this level.
size_t cache_size_or(int level, size_t typical) {
  DWORD size = 0;
  GetLogicalProcessorInformation(nullptr, &size);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(
      size / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (!GetLogicalProcessorInformation(parts.data(), &size)) return typical;
  const auto found = std::ranges::find_if(parts, [&](const auto& part) {
    return part.Relationship == RelationCache && part.Cache.Level == level &&
           part.Cache.Type != CacheInstruction && part.Cache.Size != 0;
  });
  return found != parts.end() ? found->Cache.Size : typical;
}

}  // namespace

Caches caches() {
  return {cache_size_or(1, 32 * kKiB), cache_size_or(2, 512 * kKiB), cache_size_or(3, 16 * kMiB)};
}

// A process that spans several groups of 64 CPUs has no mask.
unsigned usable_cpus() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  const bool is_limited = GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own != all;
  return std::max<unsigned>(
      1, is_limited ? std::popcount(own) : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

size_t usable_memory() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  GlobalMemoryStatusEx(&status);
  return status.ullTotalPhys;
}

// This is the size of the C runtime's table.
size_t most_descriptors() { return 8192; }

bool has_address_space_limit() { return false; }

std::optional<size_t> cgroup_cpus(const std::string& /*root*/) { return std::nullopt; }

std::optional<size_t> cgroup_memory(const std::string& /*root*/) { return std::nullopt; }

std::chrono::nanoseconds coarse_time() { return std::chrono::milliseconds(GetTickCount64()); }

uint8_t* map(size_t lead, size_t size) {
  void* start = VirtualAlloc(nullptr, lead + size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  return start != nullptr ? static_cast<uint8_t*>(start) + lead : nullptr;
}

void unmap(uint8_t* start, size_t /*size*/) { VirtualFree(start, 0, MEM_RELEASE); }

bool trim(uint8_t* address, size_t size) { return VirtualFree(address, size, MEM_DECOMMIT) != 0; }

bool offer(uint8_t* address, size_t size) {
  return VirtualAlloc(address, size, MEM_RESET, PAGE_READWRITE) != nullptr;
}

bool is_untouched(const void* /*address*/) { return false; }

void populate(uint8_t* /*address*/, size_t /*size*/) {}

void prefer_huge_pages(uint8_t* /*address*/, size_t /*size*/) {}

void set_inherited(uint8_t* /*address*/, size_t /*size*/, bool /*is_inherited*/) {}

ThreadSlot::ThreadSlot(void (*destroy)(void*)) : key_(FlsAlloc(destroy)) {
  if (key_ == FLS_OUT_OF_INDEXES) throw std::bad_alloc();
}

void* ThreadSlot::get() const { return FlsGetValue(key_); }

void ThreadSlot::set(void* value) const {
  if (!FlsSetValue(key_, value)) throw std::bad_alloc();
}

unsigned forks() { return 0; }

long sleeps_of_thread() {
  static std::atomic<long> calls = 0;
  return ++calls;
}

}  // namespace fastchunk::system
