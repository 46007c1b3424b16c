#include "read/kept.hpp"

#include <list>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "base/per_process.hpp"

namespace fastchunk {
namespace kept {
namespace {

constexpr size_t kLargestBound = 512 * kMiB;

struct Register {
  struct Entry {
    Kept* item;
    size_t bytes;
  };

  void remove(const Kept* item) {
    const auto found = places.find(item);
    if (found == places.end()) return;
    bytes -= found->second->bytes;
    entries.erase(found->second);
    places.erase(found);
  }

  std::mutex mutex;
  std::list<Entry> entries;  // The most recently used comes first.
  std::unordered_map<const Kept*, std::list<Entry>::iterator> places;
  size_t bytes = 0;
};

}  // namespace

size_t bound() { return std::min(kLargestBound, system::usable_memory() / 8); }

void note_use(Kept& item) {
  Register& all = kOnly<Register>.get();
  const std::scoped_lock lock(all.mutex);
  auto found = all.places.find(&item);
  if (found == all.places.end()) {
    std::list<Register::Entry> fresh{{&item, 0}};
    found = all.places.emplace(&item, fresh.begin()).first;
    all.entries.splice(all.entries.begin(), fresh);
  }
  all.entries.splice(all.entries.begin(), all.entries, found->second);
  const size_t bytes = item.kept_bytes();
  all.bytes += bytes - std::exchange(found->second->bytes, bytes);
  // One item alone never exceeds the bound, so the one that was just used is never emptied.
  while (all.bytes > bound()) {
    all.entries.back().item->clear();
    all.remove(all.entries.back().item);
  }
}

void forget(Kept& item) {
  Register& all = kOnly<Register>.get();
  const std::scoped_lock lock(all.mutex);
  all.remove(&item);
}

}  // namespace kept

void KeptIndex::keep(std::shared_ptr<FileIndex> index) {
  if (index->bytes() > kept::bound()) return;
  std::unique_lock lock(kOnly<kept::Register>.get().mutex);
  index_.swap(index);
  lock.unlock();
  kept::note_use(*this);
}

std::shared_ptr<FileIndex> KeptIndex::get() {
  std::unique_lock lock(kOnly<kept::Register>.get().mutex);
  std::shared_ptr<FileIndex> index = index_;
  lock.unlock();
  if (index) kept::note_use(*this);
  return index;
}

}  // namespace fastchunk
