#include "read/cache.hpp"

namespace fastchunk {

// A library's budget does not count the bookkeeping, so a default cache gets a little extra.
Cache::Cache(size_t budget, size_t slot_size, bool is_default)
    : asked_for_(budget),
      budget_(is_default ? std::min(budget + budget / 16, kept::bound()) : budget),
      slot_size_(slot_size),
      is_default_(is_default) {}

Cache::~Cache() {
  if (is_default_) kept::forget(*this);
}

// Adds an allowance for bookkeeping, so that tiny and absent chunks also count against the budget.
size_t Cache::cost_of(size_t size) { return size + 256; }

std::optional<Cache::Data> Cache::State::await(std::unique_lock<std::mutex>& lock,
                                               std::string_view key, const Version& version) {
  while (true) {
    const auto found = by_key.find(key);
    if (found == by_key.end() || found->second->version != version) return std::nullopt;
    entries.splice(entries.begin(), entries, found->second);
    if (found->second->data) return found->second->data;
    filled.wait(lock);
  }
}

void Cache::State::drop(std::string_view key) {
  const auto found = by_key.find(key);
  if (found == by_key.end()) return;
  const auto entry = found->second;
  counts.bytes -= entry->cost;
  by_key.erase(found);
  entries.erase(entry);
}

bool Cache::holds(std::string_view key) {
  State& state = state_.get();
  const std::scoped_lock lock(state.mutex);
  return state.by_key.contains(key);
}

std::optional<Cache::Data> Cache::Sighting::of_version(const Version& wanted) const {
  if (version != wanted) return std::nullopt;
  Data kept = data.lock();
  return kept || is_absent ? std::optional(std::move(kept)) : std::nullopt;
}

std::vector<Cache::Sighting> Cache::survey(size_t count,
                                           const std::function<std::string_view(size_t)>& key_of) {
  std::vector<Sighting> sightings(count);
  State& state = state_.get();
  const std::scoped_lock lock(state.mutex);
  for (size_t nth = 0; nth < count; ++nth) {
    const auto found = state.by_key.find(key_of(nth));
    if (found == state.by_key.end()) continue;
    state.entries.splice(state.entries.begin(), state.entries, found->second);
    const auto& data = found->second->data;
    sightings[nth] = {true, data && !*data, found->second->version, data.value_or(nullptr)};
  }
  return sightings;
}

std::optional<Cache::Data> Cache::find(std::string_view key, const Version& version) {
  State& state = state_.get();
  std::unique_lock lock(state.mutex);
  return state.await(lock, key, version);
}

Cache::Data Cache::get(std::string_view key, const Version& version, size_t size,
                       const Fill& fill) {
  State& state = state_.get();
  std::unique_lock lock(state.mutex);
  if (auto data = state.await(lock, key, version)) return *std::move(data);
  state.drop(key);
  while (state.counts.bytes + cost_of(size) > budget_) state.drop(state.entries.back().key);
  if (size == slot_size_ && !state.slots) state.slots = std::make_shared<Slots>(size);
  const auto slots = size == slot_size_ ? state.slots : nullptr;
  const size_t serial = ++state.counts.fills;
  Entries fresh{{std::string(key), version, cost_of(size), serial, std::nullopt}};
  state.by_key.emplace(fresh.front().key, fresh.begin());
  state.entries.splice(state.entries.begin(), fresh);
  state.counts.bytes += cost_of(size);
  lock.unlock();

  // Stores the data in the entry, or drops the entry if the fill failed, and wakes any waiting
  // threads. An entry that has been evicted or replaced in the meantime is left alone.
  const auto settle = [&](const std::optional<Data>& data) {
    lock.lock();
    const auto found = state.by_key.find(key);
    if (found != state.by_key.end() && found->second->serial == serial) {
      found->second->data = data;
      if (!data) state.drop(key);
    }
    state.filled.notify_all();
  };
  try {
    std::shared_ptr<uint8_t[]> memory;
    if (size != 0) {
      memory = slots ? slots->take() : std::shared_ptr<uint8_t[]>(new uint8_t[size]);
      fill(memory.get());
    }
    settle(memory);
    return memory;
  } catch (...) {
    settle(std::nullopt);
    throw;
  }
}

void Cache::clear() {
  State& state = state_.get();
  const std::scoped_lock lock(state.mutex);
  state.by_key.clear();
  state.entries.clear();
  state.slots.reset();
  state.counts.bytes = 0;
}

Cache::Counts Cache::counts() {
  State& state = state_.get();
  const std::scoped_lock lock(state.mutex);
  return state.counts;
}

}  // namespace fastchunk
