#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <unordered_map>

#include "base/per_process.hpp"
#include "base/slots.hpp"
#include "io/file.hpp"
#include "read/kept.hpp"
#include "read/trail.hpp"

namespace fastchunk {

// Holds decoded bytes within a budget, and evicts the least recently used first. Several threads
// may share a cache.
class Cache final : public Kept {
 public:
  // An entry's bytes, or null for an absent chunk. Holding the pointer keeps the bytes alive even
  // after the entry is evicted.
  using Data = std::shared_ptr<const uint8_t[]>;
  using Fill = std::function<void(uint8_t*)>;

  // A snapshot of an entry. It does not keep the entry's bytes from being evicted.
  struct Sighting {
    bool is_held = false;  // true even if the entry is out of date or still being filled
    bool is_absent = false;
    Version version{};
    std::weak_ptr<const uint8_t[]> data{};

    std::optional<Data> of_version(const Version& wanted) const;
  };

  // Entries of `slot_size` bytes are allocated from huge pages. A default cache is one that the
  // user has not asked for. It replaces a library's own cache, and all default caches share one
  // memory limit.
  explicit Cache(size_t budget, size_t slot_size = 0, bool is_default = false);
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;
  ~Cache();

  size_t budget() const { return asked_for_; }
  bool is_default() const { return is_default_; }
  // Returns how many entries of this size fit in the budget.
  size_t room_for(size_t size) const { return size <= budget_ ? budget_ / cost_of(size) : 0; }
  bool has_room_for(size_t size) const { return room_for(size) != 0; }
  // True if the key is cached, even if that copy is out of date.
  bool holds(std::string_view key);
  // Looks up `count` keys while locking the mutex once, and returns a snapshot of each. A job's
  // threads can then use the cached chunks without locking.
  std::vector<Sighting> survey(size_t count, const std::function<std::string_view(size_t)>& key_of);
  std::optional<Data> find(std::string_view key, const Version& version);
  // Returns the entry's `size` bytes. On a miss, it calls `fill` to write them, and other threads
  // that want the same entry wait. If `fill` throws, nothing is cached. Requires
  // `has_room_for(size)`.
  Data get(std::string_view key, const Version& version, size_t size, const Fill& fill);
  void clear() override;
  size_t kept_bytes() override { return counts().bytes; }

  struct Counts {
    size_t bytes = 0;
    size_t fills = 0;
  };
  Counts counts();

  Trail trail;

 private:
  struct Entry {
    std::string key;
    Version version;
    size_t cost;
    size_t serial;
    std::optional<Data> data;  // nothing while it is being filled
  };
  using Entries = std::list<Entry>;

  struct State {
    std::mutex mutex;
    std::condition_variable filled;
    Entries entries;  // the most recently used first
    std::unordered_map<std::string_view, Entries::iterator> by_key;
    Counts counts;
    std::shared_ptr<Slots> slots;

    std::optional<Data> await(std::unique_lock<std::mutex>& lock, std::string_view key,
                              const Version& version);
    void drop(std::string_view key);
  };

  static size_t cost_of(size_t size);

  size_t asked_for_;
  size_t budget_;
  size_t slot_size_;
  bool is_default_;
  PerProcess<State> state_;
};

}  // namespace fastchunk
