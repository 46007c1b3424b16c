#include "read/default_caches.hpp"

#include <utility>

#include "base/system.hpp"

namespace fastchunk::default_caches {
namespace {

constexpr size_t kLargestBound = 512 * kMiB;

struct Register {
  struct Entry {
    Cache* cache;
    size_t bytes;
  };

  void remove(const Cache* cache) {
    const auto found = places.find(cache);
    if (found == places.end()) return;
    bytes -= found->second->bytes;
    entries.erase(found->second);
    places.erase(found);
  }

  std::mutex mutex;
  std::list<Entry> entries;  // The most recently used comes first.
  std::unordered_map<const Cache*, std::list<Entry>::iterator> places;
  size_t bytes = 0;
};

}  // namespace

size_t bound() { return std::min(kLargestBound, system::usable_memory() / 8); }

void note_use(Cache& cache) {
  Register& all = kOnly<Register>.get();
  const std::scoped_lock lock(all.mutex);
  auto found = all.places.find(&cache);
  if (found == all.places.end()) {
    std::list<Register::Entry> fresh{{&cache, 0}};
    found = all.places.emplace(&cache, fresh.begin()).first;
    all.entries.splice(all.entries.begin(), fresh);
  }
  all.entries.splice(all.entries.begin(), all.entries, found->second);
  const size_t bytes = cache.counts().bytes;
  all.bytes += bytes - std::exchange(found->second->bytes, bytes);
  // One cache alone never exceeds the bound, so the one that was just used is never emptied.
  while (all.bytes > bound()) {
    all.entries.back().cache->clear();
    all.remove(all.entries.back().cache);
  }
}

void forget(Cache& cache) {
  Register& all = kOnly<Register>.get();
  const std::scoped_lock lock(all.mutex);
  all.remove(&cache);
}

}  // namespace fastchunk::default_caches
